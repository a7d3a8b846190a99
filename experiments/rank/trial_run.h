#pragma once

#include "common/exchange/arm.h"
#include "experiments/job/member.h"

namespace lockstep {

/// One rank's part in one trial. The arguments that it is made from must outlive it.
class TrialRun {
 public:
  virtual ~TrialRun() = default;
  virtual proto::Report run() = 0;
};

/// The engine's device for a worker, and the processor for a replay or a dedicated server.
std::unique_ptr<Device> open_device(const proto::Order& order, Rank rank);

/// For `compare` and `train`.
std::unique_ptr<TrialRun> make_training_run(const proto::Order& order, Member& member, const Arm& arm);
/// For `compare --replay`.
std::unique_ptr<TrialRun> make_replay_run(const proto::Order& order, Member& member, const Arm& arm);
/// For `exchange`.
std::unique_ptr<TrialRun> make_exchange_run(const proto::Order& order, Member& member, const Arm& arm);
/// For `backends check`.
std::unique_ptr<TrialRun> make_drill_run(const proto::Order& order, Member& member, const Arm& arm);
/// For a trial that is only a tuning.
proto::Report time_plans(const proto::Order& order);
proto::Report run_errand(const proto::Order& order, Member& member, Registry& registry);

/// Runs trials until the job is over. False if it failed, in which case the director has been told why.
bool serve_trials(Member& member, Registry& registry);

}  // namespace lockstep
