#include "allreduce/executor.h"
#include "allreduce/schedules/schedules.h"
#include "common/base/error.h"
#include "experiments/predict/predictor.h"
#include "experiments/rank/catalogue.h"

namespace lockstep::predict {
namespace {

/// An arm that really ran has no such setting.
std::string schedule_named_by(const Settings& settings) {
  return settings.values.contains("schedule") ? settings["schedule"] : "ring";
}

/// A ring keeps every link busy with one whole bucket. The other schedules need pieces, and get those of our executor.
Pacing pace_stand_in(const Settings& settings, const Cluster& cluster, const Partition& chunks, int rounds) {
  if (schedule_named_by(settings) == "ring") return {};
  return schedule_backend("", "", ring).pacing({{{"segment", "1MiB"}}}, cluster, chunks, rounds);
}

Backend stand_in_for(const std::string& name) {
  const std::map<std::string, Topology> schedules{
      {"ring", ring}, {"tree", tree}, {"halving", halving}, {"hierarchical", hierarchical}};
  return {
      .name = name,
      .settings = {Setting::choice("schedule", "ring", {"ring", "tree", "halving", "hierarchical"},
                                   "the one that stands in for the library's own")},
      .create = [name](const ExchangeContext&) -> std::unique_ptr<Exchange> {
        throw RunError(name + " is only modelled here");
      },
      .schedule = [schedules](Schedule& sink, const Cluster& cluster,
                              const Settings& settings) { schedules.at(schedule_named_by(settings))(sink, cluster); },
      .model = "ring",
      .pacing = pace_stand_in};
}

}  // namespace

Registry modelled_registry() {
  Registry registry = standard_registry();
  Backend nccl = stand_in_for("nccl");
  nccl.narrows = true;
  Backend mpi = stand_in_for("mpi");
  mpi.settings.push_back(Setting::choice("transport", "shm", {"shm", "tcp"}, "makes no difference to a prediction"));
  for (const Backend& backend : {nccl, mpi, stand_in_for("gloo")}) registry.add(backend);
  return registry;
}

}  // namespace lockstep::predict
