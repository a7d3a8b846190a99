#include "experiments/director/plan.h"

#include <set>

#include "common/base/random.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

/// One repeat, as a block of trials for each worker count.
std::vector<std::vector<proto::Trial>> plan_repeat(const proto::Experiment& experiment, Registry& registry) {
  const proto::Work& work = experiment.work();
  const std::size_t gradient_bytes = graph_of(work).parameter_count() * sizeof(float);
  std::set<std::uint32_t> counts(experiment.workers().begin(), experiment.workers().end());
  const bool one_is_asked_for = !counts.insert(1).second;

  std::vector<std::vector<proto::Trial>> blocks;
  for (const std::uint32_t workers : counts) {
    std::vector<proto::Trial>& block = blocks.emplace_back();
    const Cluster cluster = cluster_of(experiment, static_cast<int>(workers));
    for (const proto::Arm& stored : experiment.arms()) {
      if (workers == 1 && !one_is_asked_for && !stored.control()) continue;
      const Arm arm = resolve_arm(stored, registry);
      proto::Trial& trial = block.emplace_back();
      trial.set_arm(stored.name());
      trial.set_workers(workers);
      trial.set_dedicated_servers(arm.backend.ranks(arm.settings, cluster) - workers);
      trial.set_batch(work.global_batch() > 0 ? work.global_batch() / workers : work.batch());
      trial.set_gradient_bytes(gradient_bytes);
    }
  }
  return blocks;
}

}  // namespace

std::vector<proto::Trial> plan_trials(const proto::Experiment& experiment, Registry& registry,
                                      const std::string& save) {
  const auto unshuffled = plan_repeat(experiment, registry);
  std::vector<proto::Trial> plan;
  for (std::uint32_t repeat = 0; repeat < experiment.repeats(); ++repeat) {
    auto blocks = unshuffled;
    if (repeat == 0) blocks.back().front().set_save(save);
    const Random random = Random(experiment.seed()).fork("order").fork(repeat);
    random.shuffle(blocks);
    for (auto& block : blocks) {
      random.fork(plan.size()).shuffle(block);
      for (proto::Trial& trial : block) {
        trial.set_repeat(repeat);
        trial.set_index(plan.size());
        plan.push_back(std::move(trial));
      }
    }
  }
  return plan;
}

}  // namespace lockstep
