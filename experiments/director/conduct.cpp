#include "experiments/director/conduct.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "experiments/director/crew.h"
#include "experiments/director/interruption.h"
#include "experiments/director/tuning.h"
#include "experiments/emulation/emulator.h"

namespace lockstep {

TrialRunner runner_of(Crew* crew) {
  return [crew](const auto&... trial) { return crew != nullptr ? crew->run(trial...) : launch_trial(trial...); };
}

bool conduct(proto::Results& results, Registry& registry, const std::function<void(const proto::Results&)>& keep,
             const std::string& folder, Crew* crew) try {
  const TrialRunner launch = runner_of(crew);
  tune(results, registry, launch);
  direct(results, registry, results.experiment().links().emulated() ? Emulator(results.machine().cores()) : launch,
         keep, folder);
  return true;
} catch (const Interrupted& interrupted) {
  spdlog::error("{} after {} of {}", interrupted.what(), results.trials_size(), counted(results.plan_size(), "trial"));
  return false;
}

bool is_complete(const proto::Results& results) {
  return std::ranges::count(results.trials(), proto::TrialResult::OK, &proto::TrialResult::status) ==
         results.plan_size();
}

}  // namespace lockstep
