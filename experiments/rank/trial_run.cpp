#include "experiments/rank/trial_run.h"

#include "common/device/host_device.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

std::unique_ptr<TrialRun> make_run(const proto::Order& order, Member& member, const Arm& arm) {
  if (order.experiment().has_drill()) return make_drill_run(order, member, arm);
  if (is_exchange(order.experiment())) return make_exchange_run(order, member, arm);
  if (order.experiment().has_replay()) return make_replay_run(order, member, arm);
  return make_training_run(order, member, arm);
}

}  // namespace

std::unique_ptr<Device> open_device(const proto::Order& order, Rank rank) {
  if (std::cmp_greater_equal(rank, order.trial().workers()) || order.experiment().has_replay()) {
    return make_host_device();
  }
  return make_engine(order.experiment().compute().engine())->open_device(rank);
}

bool serve_trials(Member& member, Registry& registry) {
  while (true) {
    // Outside the try block, so that the director hears of a failure even if clearing up after it hangs.
    std::optional<proto::Order> order;
    std::optional<Arm> arm;
    std::unique_ptr<TrialRun> trial;
    try {
      order = member.next_order();
      if (!order) return true;
      if (order->trial().tuning()) {
        member.report(time_plans(*order));
        continue;
      }
      arm.emplace(resolve_arm(arm_named(order->experiment(), order->trial().arm()), registry));
      trial = make_run(*order, member, *arm);
      member.report(trial->run());
    } catch (const std::exception& error) {
      member.fail(error);
      return false;
    }
  }
}

}  // namespace lockstep
