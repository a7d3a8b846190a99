#include "experiments/rank/catalogue.h"

#include "allreduce/backends.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/exchange/reducer.h"
#include "server/backend.h"
#include "worker/model/models.h"

namespace lockstep {

Registry standard_registry() {
  Registry registry;
  registry.add(parameter_server_backend());
  add_allreduce_backends(registry);
  registry.add(none_backend());
  return registry;
}

const proto::Arm& arm_named(const proto::Experiment& experiment, const std::string& name) {
  for (const proto::Arm& arm : experiment.arms()) {
    if (arm.name() == name) return arm;
  }
  throw RunError("the experiment has no arm " + in_quotes(name));
}

Arm resolve_arm(const proto::Arm& stored, Registry& registry) {
  return {stored.name(),
          stored.backend(),
          registry.find(stored.backend()),
          {{stored.settings().begin(), stored.settings().end()}}};
}

Cluster cluster_of(const proto::Experiment& experiment, int workers) {
  const auto per_host = static_cast<int>(experiment.workers_per_host());
  return {workers, per_host == 0 ? workers : std::min(per_host, workers)};
}

UpdateRule rule_of(const proto::Experiment& experiment) {
  if (is_exchange(experiment) || experiment.has_replay()) return {UpdateRule::Kind::mean};
  const proto::Sgd& sgd = experiment.optimizer();
  return {UpdateRule::Kind::sgd, static_cast<float>(sgd.lr()), static_cast<float>(sgd.momentum()),
          static_cast<float>(sgd.weight_decay())};
}

Graph graph_of(const proto::Work& work) {
  return build_model(work.model(), static_cast<int>(work.image_size()), static_cast<int>(work.classes()));
}

DataShape shape_of(const proto::Work& work) {
  return {static_cast<int>(work.image_size()), static_cast<int>(work.classes())};
}

}  // namespace lockstep
