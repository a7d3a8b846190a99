#include "experiments/cli/config.h"

#include <filesystem>
#include <set>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/loose_words.h"
#include "experiments/cli/usage.h"

namespace lockstep {
namespace {

constexpr std::int64_t kConfigFormatVersion = 1;
constexpr const char* kTomlInBrief =
    R"(text needs straight quotes and a list brackets, as in link = "10Gbit/s" and workers = [1, 2])";

bool is_flag(const std::string& name) {
  return std::ranges::any_of(command_usages(), [&](const CommandUsage& command) {
    return std::ranges::any_of(command.options,
                               [&](const OptionUsage& option) { return option.name == name && option.value.empty(); });
  });
}

/// As it would be typed on the command line.
std::string as_typed(const toml::node& value) {
  if (const auto* text = value.as_string()) return text->get();
  if (const auto* whole = value.as_integer()) return std::to_string(whole->get());
  if (const auto* number = value.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = value.as_boolean()) return truth->get() ? "on" : "off";
  throw InputError("a value must be text, a number, true, false or a list of those");
}

std::vector<std::string> list_as_typed(const toml::node& value) {
  if (!value.is_array()) return {as_typed(value)};
  std::vector<std::string> items;
  for (const toml::node& item : *value.as_array()) items.push_back(as_typed(item));
  if (items.empty()) throw InputError("the list is empty");
  return items;
}

/// Text that was pasted from a page or a word processor gets a second try. A valid file is never changed.
toml::table parse_toml(std::string text) try { return toml::parse(text); } catch (const toml::parse_error&) {
  const std::vector<std::pair<std::string, std::string>> plainer{
      {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u201c", "\""}, {"\u201d", "\""}};
  for (const auto& [from, to] : plainer) {
    for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos;) text.replace(at, from.size(), to);
  }
  return toml::parse(text);
}

class ConfigReader {
 public:
  explicit ConfigReader(const std::vector<std::string>& known) {
    for (const std::string& option : known) keys_.push_back(option.substr(2));
  }

  /// Tables only group keys.
  void read(const toml::table& table) {
    for (const auto& [key, value] : table) {
      if (value.is_table()) {
        read(*value.as_table());
        continue;
      }
      try {
        take(option_named(key.str()), value);
      } catch (const InputError& error) {
        throw InputError(fmt::format("line {}: {}", key.source().begin.line, error.what()));
      }
    }
  }

  Options options;

 private:
  void take(const std::string& name, const toml::node& value) {
    const std::string key = name.substr(2);
    if (key == "format-version") return;
    if (std::ranges::count(keys_, key) == 0) throw InputError(explain_unknown("key", key, keys_));
    if (!seen_.insert(key).second) throw InputError(in_quotes(key) + " is set twice");
    if (key == "arms") {
      options.operands = separate_arms(list_as_typed(value));
    } else if (!is_flag(name)) {
      options.given[name] = join(list_as_typed(value), ",");
    } else if (!value.is_boolean()) {
      throw InputError(key + " must be true or false");
    } else if (value.as_boolean()->get()) {
      options.given[name];
    }
  }

  std::vector<std::string> keys_;
  std::set<std::string> seen_;
};

}  // namespace

Options parse_config(std::string_view text, const std::vector<std::string>& known) try {
  const toml::table table = parse_toml(std::string(plain_text(text)));
  for (const auto& [key, value] : table) {
    if (option_named(key.str()) == "--format-version" && value.value_or(kConfigFormatVersion) > kConfigFormatVersion) {
      throw InputError("it has a newer format than this lockstep reads");
    }
  }
  ConfigReader reader(known);
  reader.read(table);
  return reader.options;
} catch (const toml::parse_error& error) {
  const bool is_encoding = lower_case(error.description()).find("utf-8") != std::string::npos;
  throw InputError(fmt::format("line {}: {} ({})", error.source().begin.line, printable(error.description()),
                               is_encoding ? "save it as UTF-8" : kTomlInBrief));
}

Options read_config(const std::string& path, const std::vector<std::string>& known) {
  const std::string text = read_file(path, 64 * kKiB);
  Options options;
  try {
    options = parse_config(text, known);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use {}: {}", in_quotes(path), error.what()));
  }
  for (const std::string name : {"--calibrate", "--cluster", "--data", "--replay", "--weights"}) {
    const auto beside = std::filesystem::path(path).parent_path() / options.text(name);
    std::error_code unreadable;
    // A results folder may well be called "k80" or "synthetic", which are names.
    const bool may_be_folder = (name == "--data" || name == "--calibrate") && options.word(name) != "synthetic";
    const bool is_there = may_be_folder ? exists(beside, unreadable) : is_regular_file(beside, unreadable);
    if (!options.text(name).empty() && is_there) options.given[name] = beside;
  }
  return options;
}

Options overlay(Options above, const Options& below) {
  const std::multimap<std::string, std::string> rules_out{
      {"--batch", "--global-batch"}, {"--global-batch", "--batch"}, {"--engine", "--replay"},
      {"--engine", "--jitter"},      {"--engine", "--straggler"},   {"--replay", "--engine"},
      {"--cluster", "--link"},       {"--cluster", "--host-link"},  {"--cluster", "--workers-per-host"},
      {"--epochs", "--steps"},       {"--steps", "--epochs"}};
  auto inherited = below.given;
  for (const auto& [given, rival] : rules_out) {
    if (above.has(given)) inherited.erase(rival);
  }
  above.given.merge(inherited);
  if (above.operands.empty()) above.operands = below.operands;
  return above;
}

std::vector<std::string> config_keys(const std::string& command) {
  const std::vector<CommandUsage> usages = command_usages();
  std::vector<std::string> keys{"--arms"};
  for (const OptionUsage& option : std::ranges::find(usages, command, &CommandUsage::name)->options) {
    if (option.name != "--config") keys.push_back(option.name);
  }
  return keys;
}

}  // namespace lockstep
