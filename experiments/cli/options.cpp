#include "experiments/cli/options.h"

#include <CLI/CLI.hpp>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cli/loose_words.h"
#include "experiments/cli/usage.h"

namespace lockstep {
namespace {

void declare(CLI::App& app, const CommandUsage& usage, Options& options) {
  CLI::App& command = *app.add_subcommand(usage.name, usage.summary);
  command.ignore_case()->allow_extras()->footer(usage.examples);
  if (usage.hidden) command.group("");
  if (!usage.operands.empty()) command.add_option(usage.operands, options.operands, usage.operands_help)->type_name("");
  for (const OptionUsage& option : usage.options) {
    const std::string name = option.name;
    CLI::Option* declared =
        option.value.empty()
            ? command.add_flag_callback(
                  name, [&options, name] { options.given[name]; }, option.help)
            : command.add_option_function<std::string>(
                  name, [&options, name](const std::string& value) { options.given[name] = value; }, option.help);
    declared->type_name(option.value)->group(option.group)->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
}

void refuse_extras(const CLI::App& command, const CommandUsage& usage) {
  for (const std::string& extra : command.remaining()) {
    if (extra == "--") continue;
    if (!extra.starts_with('-')) throw InputError(usage.name + " does not take " + in_quotes(extra));
    std::vector<std::string> names{"--help"};
    for (const OptionUsage& option : usage.options) names.push_back(option.name);
    throw InputError(explain_unknown("option", extra.substr(0, extra.find('=')), names));
  }
}

/// Without the program's name. "help train" is "train --help".
std::vector<std::string> words_of(const std::vector<std::string>& arguments,
                                  const std::vector<CommandUsage>& commands) {
  if (arguments.size() < 2) return {};
  std::vector<std::string> words(arguments.begin() + 1, arguments.end());
  if (const std::string first = option_named(words[0]); first == "--help" || first == "--version") {
    words.erase(words.begin());
    words.push_back(first);
  }
  const auto command = std::ranges::find(commands, lower_case(words[0]), &CommandUsage::name);
  return command == commands.end() ? words : mend_words(words, *command);
}

constexpr const char* kOverview =
    "Examples:\n"
    "  lockstep compare ps ring --workers 1,2 --batch 4          # real training on this machine\n"
    "  lockstep compare ps ring --replay v100 --link 25Gbit/s    # a cluster, emulated\n"
    "  lockstep reproduce singa --quick                          # a published chart\n"
    "\n"
    "Run 'lockstep COMMAND --help' for a command's options and examples.";

}  // namespace

std::optional<Options> parse_command_line(const std::vector<std::string>& arguments) {
  Options options{.command_line = arguments};
  CLI::App app("Parameter server or all-reduce? Settles by experiment which scales better here, and why.", "lockstep");
  app.set_version_flag("--version", "lockstep " + std::string(version()));
  app.allow_extras()->require_subcommand(0, 1)->get_formatter()->column_width(28);
  const std::vector<CommandUsage> commands = command_usages();
  for (const CommandUsage& usage : commands) declare(app, usage, options);
  app.footer(kOverview);
  const std::vector<std::string> words = words_of(arguments, commands);
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::Error& error) {
    throw InputError(printable(error.what()));
  }

  std::vector<std::string> names;
  for (const CommandUsage& usage : commands) {
    if (!usage.hidden) names.push_back(usage.name);
    if (!app.got_subcommand(usage.name) || !app.remaining().empty()) continue;
    refuse_extras(*app.get_subcommand(usage.name), usage);
    options.command = usage.name;
    if (usage.operands == "ARM") options.operands = separate_arms(options.operands);
    return options;
  }
  if (app.remaining().empty()) throw InputError("name a command: " + join(names, ", ") + "; or try --help");
  const std::string stray = app.remaining().front();
  if (!stray.starts_with('-')) throw InputError(unknown_name("command", stray, names));
  throw InputError(unknown_name("option", stray, {"--help", "--version"}) + "; other options follow their command");
}

}  // namespace lockstep
