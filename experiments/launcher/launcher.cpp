#include "experiments/launcher/launcher.h"

#include <unistd.h>

#include <csignal>
#include <deque>

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "experiments/cluster/rendezvous.h"
#include "experiments/job/coordinator.h"
#include "experiments/launcher/process.h"
#include "proto/traits.h"

namespace lockstep {
namespace {

constexpr Seconds kTimeToStart{20};
constexpr Seconds kMoment{0.05};

/// A process for each rank, or the one launcher that the backend asks for.
void start_ranks(std::deque<Process>& processes, int ranks, const Arm& arm, const std::vector<std::string>& each,
                 const std::string& token, const std::vector<Place>& places) {
  if (arm.backend.launcher) {
    std::vector<std::string> command = arm.backend.launcher(arm.settings, ranks);
    command.insert(command.end(), each.begin(), each.end());
    processes.emplace_back(command, rank_environment(token), SIGTERM);
    spdlog::debug("{} is process {}", command.front(), processes.back().id());
    return;
  }
  for (Rank rank = 0; rank < ranks; ++rank) {
    std::vector<std::string> command = each;
    command.insert(command.begin() + 2, {"--rank", std::to_string(rank)});
    const Place place = places.empty() ? Place() : places[rank];
    command.insert(command.end(), place.arguments.begin(), place.arguments.end());
    processes.emplace_back(command, rank_environment(token), SIGKILL, place.prepare);
    spdlog::debug("rank {} is process {}", rank, processes.back().id());
  }
}

}  // namespace

std::map<std::string, std::string> unset_rank_variables() {
  std::map<std::string, std::string> variables{
      // By default idle OpenMP threads spin for milliseconds, on processor time that the exchange needs.
      {"GOMP_SPINCOUNT", "1000"},
      // With CUDA's 8 hardware queues, an exchange's stream may get the same one as backward and wait behind it.
      {"CUDA_DEVICE_MAX_CONNECTIONS", "32"}};
  std::erase_if(variables, [](const auto& variable) { return std::getenv(variable.first.c_str()) != nullptr; });
  return variables;
}

std::map<std::string, std::string> rank_environment(const std::string& token) {
  std::map<std::string, std::string> environment = unset_rank_variables();
  environment[kTokenVariable] = token;
  return environment;
}

std::vector<std::string> rank_command(const Endpoint& coordinator, int world_size, Seconds timeout) {
  return {own_executable(), "rank",
          "--world-size",   std::to_string(world_size),
          "--coordinator",  coordinator.text(),
          "--timeout",      fmt::format("{}s", timeout.count())};
}

Outcome launch_trial(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick,
                     const std::vector<Place>& places) {
  const TimePoint origin = Clock::now();
  const int ranks = ranks_of(trial);
  const Seconds timeout(experiment.timeout_s());
  const Seconds time_to_leave(is_on_gpus(experiment) ? 10 : 2);
  const std::string token = fresh_token();
  Coordinator coordinator({"127.0.0.1", 0}, token, ranks);
  std::deque<Process> processes;
  start_ranks(processes, ranks, arm, rank_command(coordinator.endpoint(), ranks, timeout), token, places);

  const auto fate = [&](Rank rank) -> std::optional<std::string> {
    if (!arm.backend.launcher) return processes[rank].fate();
    return processes.front().fate() ? std::optional("vanished") : std::nullopt;
  };
  try {
    coordinator.admit(std::max(kTimeToStart, timeout), {tick, fate});
    std::vector<proto::Report> reports = coordinator.run(order_for(experiment, trial), origin, {tick, fate});
    coordinator.dismiss();
    const Deadline deadline = deadline_in(time_to_leave);
    for (Process& process : processes) process.fate(deadline);
    return {std::move(reports), origin};
  } catch (const RunError& error) {
    coordinator.abort(error.what());
    // A stalled rank will not leave, and the news should not wait for it. A drill expects its faults.
    if (!coordinator.see_off(deadline_in(kMoment)).empty() && !experiment.has_drill()) {
      if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K");  // the line of progress
      spdlog::warn("{}; ending its trial", printable(error.what()));
    }
    std::vector<Rank> stayed = coordinator.see_off(deadline_in(time_to_leave));
    throw LaunchFailure(error.what(), std::move(stayed));
  }
}

}  // namespace lockstep
