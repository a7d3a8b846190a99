#include <csignal>

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/config.h"

namespace lockstep {
namespace {

enum ExitStatus { kSuccess, kRunFailed, kBadInput };

bool run(Options options) {
  if (options.has("--config"))
    options = overlay(options, read_config(options.path("--config"), config_keys(options.command)));
  if (options.has("--verbose")) spdlog::set_level(spdlog::level::debug);
  if (options.has("--quiet")) spdlog::set_level(spdlog::level::warn);
  if (options.command == "reproduce") return run_reproduce(options);
  if (options.command == "profile") return run_profile(options);
  if (options.command == "report") return run_report(options);
  if (options.command == "backends") return run_backends(options);
  if (options.command == "rank") return run_rank(options);
  return run_experiment(options);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  using namespace lockstep;  // NOLINT(google-build-using-namespace)
  try {
    std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, we could not learn how a rank ended
    spdlog::set_default_logger(spdlog::stderr_color_mt("lockstep"));
    spdlog::set_pattern("%^%l%$: %v");
    const auto options = parse_command_line({argv, argv + argc});
    const bool succeeded = !options || run(*options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw RunError("cannot write to standard output");
    return succeeded ? kSuccess : kRunFailed;
  } catch (const std::exception& error) {
    spdlog::error("{}", printable(error.what()));
    return dynamic_cast<const InputError*>(&error) != nullptr ? kBadInput : kRunFailed;
  }
}
