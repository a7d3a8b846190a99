#include "experiments/launcher/launcher.h"

#include <sys/random.h>

#include <csignal>
#include <deque>

#include <spdlog/spdlog.h>

#include "experiments/job/control.h"
#include "experiments/job/coordinator.h"
#include "experiments/launcher/process.h"

namespace lockstep {
namespace {

constexpr Seconds kTimeToStart{20};

std::string fresh_token() {
  std::array<std::uint64_t, 2> bits{};
  if (getrandom(bits.data(), sizeof bits, 0) != sizeof bits) throw RunError(with_cause("cannot make the job's token"));
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

std::map<std::string, std::string> rank_environment(const std::string& token) {
  std::map<std::string, std::string> environment{{kTokenVariable, token}};
  // By default idle OpenMP threads spin for milliseconds, on processor time that the exchange needs.
  if (std::getenv("GOMP_SPINCOUNT") == nullptr) environment["GOMP_SPINCOUNT"] = "1000";
  // With CUDA's 8 hardware queues, an exchange's stream may get the same one as backward and wait behind it.
  if (std::getenv("CUDA_DEVICE_MAX_CONNECTIONS") == nullptr) environment["CUDA_DEVICE_MAX_CONNECTIONS"] = "32";
  return environment;
}

/// A process for each rank, or the one launcher that the backend asks for.
void start_ranks(std::deque<Process>& processes, int ranks, const Arm& arm,
                 const std::vector<std::string>& rank_command, const std::string& token,
                 const std::vector<Place>& places) {
  if (arm.backend.launcher) {
    std::vector<std::string> command = arm.backend.launcher(arm.settings, ranks);
    command.insert(command.end(), rank_command.begin(), rank_command.end());
    processes.emplace_back(command, rank_environment(token), SIGTERM);
    spdlog::debug("{} is process {}", command.front(), processes.back().id());
    return;
  }
  for (Rank rank = 0; rank < ranks; ++rank) {
    std::vector<std::string> command = rank_command;
    command.insert(command.begin() + 2, {"--rank", std::to_string(rank)});
    const Place place = places.empty() ? Place() : places[rank];
    command.insert(command.end(), place.arguments.begin(), place.arguments.end());
    processes.emplace_back(command, rank_environment(token), SIGKILL, place.prepare);
    spdlog::debug("rank {} is process {}", rank, processes.back().id());
  }
}

}  // namespace

Outcome launch_trial(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick,
                     const std::vector<Place>& places) {
  const TimePoint origin = Clock::now();
  const auto ranks = static_cast<int>(trial.workers() + trial.dedicated_servers());
  const Seconds time_to_leave(experiment.compute().engine() == "cudnn" ? 10 : 2);
  const std::string token = fresh_token();
  Coordinator coordinator({"127.0.0.1", 0}, token, ranks, experiment);
  std::deque<Process> processes;
  start_ranks(processes, ranks, arm,
              {own_executable(), "rank", "--world-size", std::to_string(ranks), "--coordinator",
               coordinator.endpoint().text(), "--timeout", fmt::format("{}s", experiment.timeout_s())},
              token, places);

  const auto fate = [&](Rank rank) -> std::optional<std::string> {
    if (!arm.backend.launcher) return processes[rank].fate();
    return processes.front().fate() ? std::optional("vanished") : std::nullopt;
  };
  try {
    coordinator.admit(std::max(kTimeToStart, Seconds(experiment.timeout_s())), {tick, fate});
    std::vector<proto::Report> reports = coordinator.run(trial, origin, {tick, fate});
    coordinator.dismiss();
    const Deadline deadline = deadline_in(time_to_leave);
    for (Process& process : processes) process.fate(deadline);
    return {std::move(reports), origin};
  } catch (const RunError& error) {
    coordinator.abort(error.what());
    std::vector<Rank> stayed = coordinator.see_off(deadline_in(time_to_leave));
    // A signal in the middle of its own clearing up makes mpirun crash.
    if (arm.backend.launcher) processes.front().fate(deadline_in(time_to_leave));
    throw LaunchFailure(error.what(), std::move(stayed));
  }
}

}  // namespace lockstep
