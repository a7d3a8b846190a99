#include "experiments/director/tuning.h"

#include <set>

#include <spdlog/spdlog.h>

#include "experiments/director/interruption.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {

void tune(proto::Results& planned, Registry& registry, const TrialRunner& run_trial) {
  if (!is_on_gpus(planned.experiment()) || is_exchange(planned.experiment())) return;
  if (!planned.experiment().compute().plans().empty()) return;  // a resumed experiment keeps its own
  std::set<std::uint32_t> batches;
  for (const proto::Trial& trial : planned.plan()) batches.insert(trial.batch());

  const Interruption interruption;
  const Arm no_exchange = parse_arm("none", registry, {});
  auto& plans = *planned.mutable_experiment()->mutable_compute()->mutable_plans();
  for (const std::uint32_t batch : batches) {
    spdlog::info("timing the plans for convolutions at batch {}", batch);
    proto::Trial trial;
    trial.set_tuning(true);
    trial.set_workers(1);
    trial.set_batch(batch);
    const auto reports =
        run_trial(planned.experiment(), trial, no_exchange, [](const auto&) { Interruption::check(); }).reports;
    plans.insert(reports.front().plans().begin(), reports.front().plans().end());
  }
}

}  // namespace lockstep
