#include "experiments/job/control.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/trial_run.h"
#include "worker/engine/engines.h"

namespace lockstep {

proto::Report time_plans(const proto::Order& order) {
  const proto::Experiment& experiment = order.experiment();
  const auto engine = make_engine(experiment.compute().engine());
  const KernelPlans plans =
      engine->time_plans(graph_of(experiment.work()), *open_device(order, 0), static_cast<int>(order.trial().batch()),
                         experiment.compute().precision(), deadline_in(patience(Seconds(experiment.timeout_s()))));
  proto::Report report;
  report.mutable_plans()->insert(plans.begin(), plans.end());
  return report;
}

}  // namespace lockstep
