#include "experiments/launcher/launcher.h"

#include <sys/random.h>

#include <deque>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "experiments/job/control.h"
#include "experiments/job/coordinator.h"
#include "experiments/launcher/process.h"

namespace lockstep {
namespace {

constexpr Seconds kTimeToLeave{2};

std::string fresh_token() {
  std::array<std::uint64_t, 2> bits{};
  if (getrandom(bits.data(), sizeof bits, 0) != sizeof bits) throw RunError(with_cause("cannot make the job's token"));
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

std::map<std::string, std::string> rank_environment(const std::string& token) { return {{kTokenVariable, token}}; }

}  // namespace

std::vector<proto::Report> launch_trial(const proto::Experiment& experiment, const proto::Trial& trial,
                                        const std::function<void(const proto::Position&)>& tick) {
  const TimePoint origin = Clock::now();
  const auto ranks = static_cast<int>(trial.workers() + trial.dedicated_servers());
  const std::string token = fresh_token();
  Coordinator coordinator({"127.0.0.1", 0}, token, ranks, experiment);

  std::deque<Process> processes;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const std::vector<std::string> command{own_executable(), "rank",
                                           "--rank",         std::to_string(rank),
                                           "--world-size",   std::to_string(ranks),
                                           "--coordinator",  coordinator.endpoint().text(),
                                           "--timeout",      fmt::format("{}s", experiment.timeout_s())};
    processes.emplace_back(command, rank_environment(token));
    spdlog::debug("rank {} is process {}", rank, processes.back().id());
  }
  const auto let_them_leave = [&] {
    const Deadline deadline = deadline_in(kTimeToLeave);
    for (Process& process : processes) process.fate(deadline);
  };

  const Coordinator::Supervisor supervisor{tick, [&](Rank rank) { return processes[rank].fate(); }};
  try {
    coordinator.admit(supervisor);
    std::vector<proto::Report> reports = coordinator.run(trial, origin, supervisor);
    coordinator.dismiss();
    let_them_leave();
    return reports;
  } catch (const std::exception& error) {
    coordinator.abort(error.what());
    let_them_leave();
    throw;
  }
}

}  // namespace lockstep
