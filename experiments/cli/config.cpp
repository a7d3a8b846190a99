#include "experiments/cli/config.h"

#include <filesystem>
#include <set>

#include <fmt/core.h>
#include <toml++/toml.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/usage.h"

namespace lockstep {
namespace {

constexpr std::int64_t kConfigFormatVersion = 1;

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
        take(lower_case(key.str()), value);
      } catch (const InputError& error) {
        throw InputError(fmt::format("line {}: {}", key.source().begin.line, error.what()));
      }
    }
  }

  Options options;

 private:
  void take(std::string key, const toml::node& value) {
    std::ranges::replace(key, '_', '-');
    if (key == "format-version") return;
    if (std::ranges::count(keys_, key) == 0) throw InputError(unknown_name("key", key, keys_));
    if (!seen_.insert(key).second) throw InputError(in_quotes(key) + " is set twice");
    const std::string name = "--" + key;
    if (key == "arms") {
      options.operands = list_as_typed(value);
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
  const toml::table table = toml::parse(plain_text(text));
  if (table["format_version"].value_or(table["format-version"].value_or(kConfigFormatVersion)) > kConfigFormatVersion) {
    throw InputError("it has a newer format than this lockstep reads");
  }
  ConfigReader reader(known);
  reader.read(table);
  return reader.options;
} catch (const toml::parse_error& error) {
  throw InputError(fmt::format("line {}: {} (text needs straight quotes, as in link = \"10Gbit/s\")",
                               error.source().begin.line, printable(error.description())));
}

Options read_config(const std::string& path, const std::vector<std::string>& known) {
  const std::string text = read_file(path, 64 * kKiB);
  Options options;
  try {
    options = parse_config(text, known);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use {}: {}", in_quotes(path), error.what()));
  }
  for (const char* name : {"--cluster", "--data", "--replay", "--weights"}) {
    const auto beside = std::filesystem::path(path).parent_path() / options.text(name);
    std::error_code unreadable;
    if (!options.text(name).empty() && exists(beside, unreadable)) options.given[name] = beside;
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
