#include <csignal>

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "experiments/cli/commands.h"
#include "experiments/cli/config.h"
#include "experiments/cli/exit_status.h"

namespace lockstep {
namespace {

bool run(Options options) {
  if (options.has("--config"))
    options = overlay(options, read_config(options.path("--config"), config_keys(options.command)));
  if (options.has("--verbose")) spdlog::set_level(spdlog::level::debug);
  if (options.has("--quiet")) spdlog::set_level(spdlog::level::warn);
  if (options.command == "predict") return run_predict(options);
  if (options.command == "reproduce") return run_reproduce(options);
  if (options.command == "profile") return run_profile(options);
  if (options.command == "report") return run_report(options);
  if (options.command == "backends") return run_backends(options);
  if (options.command == "doctor") return run_doctor(options);
  if (options.command == "rank") return run_rank(options);
  return run_experiment(options);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  using namespace lockstep;  // NOLINT(google-build-using-namespace)
  const auto program = [&] {
    std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, we could not learn how a rank ended
    std::signal(SIGXFSZ, SIG_IGN);  // so that ulimit -f fails a write, as a full disk does
    spdlog::set_default_logger(spdlog::stderr_color_mt("lockstep"));
    spdlog::set_pattern("%^%l%$: %v");
    const auto options = parse_command_line({argv, argv + argc});
    return !options || run(*options);
  };
  return conclude(program).status;
}
