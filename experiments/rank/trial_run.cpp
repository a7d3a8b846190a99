#include "experiments/rank/trial_run.h"

#include "experiments/rank/catalogue.h"

namespace lockstep {

bool serve_trials(Member& member, Registry& registry) {
  while (true) {
    // Outside the try block, so that the director hears of a failure even if clearing up after it hangs.
    std::optional<proto::Order> order;
    std::optional<Arm> arm;
    std::unique_ptr<TrialRun> trial;
    try {
      order = member.next_order();
      if (!order) return true;
      arm.emplace(resolve_arm(arm_named(order->experiment(), order->trial().arm()), registry));
      trial = make_training_run(*order, member, *arm);
      member.report(trial->run());
    } catch (const std::exception& error) {
      member.fail(error);
      return false;
    }
  }
}

}  // namespace lockstep
