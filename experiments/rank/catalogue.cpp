#include "experiments/rank/catalogue.h"

#include "allreduce/backends.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/exchange/reducer.h"
#include "server/backend.h"
#include "worker/model/models.h"

namespace lockstep {
namespace {

template <class Enum>
Enum value_named(const std::array<const char*, 3>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError(unknown_name("choice", name, {names.begin(), names.end()}));
  return static_cast<Enum>(found - names.begin());
}

RateRecipe recipe_of(const proto::Sgd& sgd) {
  return {.base_rate = sgd.lr(),
          .base_batch = sgd.lr_base_batch(),
          .scaling = value_named<RateRecipe::Scaling>(kScalingNames, sgd.lr_scaling()),
          .warmup_epochs = sgd.lr_warmup(),
          .decay = value_named<RateRecipe::Decay>(kDecayNames, sgd.lr_decay()),
          .decay_epochs = {sgd.lr_decay_epochs().begin(), sgd.lr_decay_epochs().end()},
          .decay_factor = sgd.lr_decay_factor()};
}

/// Neighbours are joined, since each stretch costs a GPU a launch.
std::vector<Range> batch_norm_ranges(const Graph& graph) {
  std::vector<Range> ranges;
  for (const Parameter& parameter : graph.parameters) {
    if (graph.nodes[parameter.node].operation != Operation::batch_norm) continue;
    if (ranges.empty() || ranges.back().end() != parameter.range.offset) ranges.push_back({parameter.range.offset});
    ranges.back().count += parameter.range.count;
  }
  return ranges;
}

}  // namespace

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

std::string modelled_by(const Arm& arm) {
  return !arm.backend.model.empty() && arm.settings.values.contains("schedule") ? arm.settings["schedule"]
                                                                                : arm.backend.model;
}

double busiest_link_of(const Traffic& traffic, const proto::Experiment& experiment, const proto::Trial& trial) {
  return spans_hosts(experiment, trial) ? traffic.busiest_host_bytes() : traffic.busiest_rank_bytes();
}

Cluster cluster_of(const proto::Experiment& experiment, int workers) {
  const auto per_host = static_cast<int>(experiment.workers_per_host());
  return {workers, per_host == 0 ? workers : std::min(per_host, workers)};
}

UpdateRule rule_of(const proto::Experiment& experiment, const proto::Trial& trial) {
  if (is_exchange(experiment) || experiment.has_replay()) return {UpdateRule::Kind::mean};
  const proto::Sgd& sgd = experiment.optimizer();
  UpdateRule rule{UpdateRule::Kind::sgd, static_cast<float>(sgd.lr()), static_cast<float>(sgd.momentum()),
                  static_cast<float>(sgd.weight_decay()), sgd.nesterov()};
  if (sgd.no_bn_decay()) rule.undecayed = batch_norm_ranges(graph_of(experiment.work()));
  if (is_train(experiment)) {
    rule.schedule.emplace(recipe_of(sgd), std::size_t{trial.workers()} * trial.batch(), trial.steps_per_epoch(),
                          steps_of(experiment, trial));
  }
  return rule;
}

Graph graph_of(const proto::Work& work) {
  return build_model(work.model(), static_cast<int>(work.image_size()), static_cast<int>(work.classes()));
}

DataShape shape_of(const proto::Work& work) {
  return {static_cast<int>(work.image_size()), static_cast<int>(work.classes())};
}

std::unique_ptr<DataSet> data_of(const proto::Experiment& experiment) {
  const proto::Work& work = experiment.work();
  return open_data(work.data(), shape_of(work), experiment.seed(),
                   value_named<Augmentation>(kAugmentationNames, work.augment()));
}

}  // namespace lockstep
