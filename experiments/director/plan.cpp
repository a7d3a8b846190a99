#include "experiments/director/plan.h"

#include "common/base/random.h"
#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

std::vector<std::uint64_t> gradient_sizes(const proto::Experiment& experiment) {
  if (is_exchange(experiment)) return {experiment.bytes().begin(), experiment.bytes().end()};
  if (experiment.has_replay()) return {total_elements(experiment.replay().profile()) * sizeof(float)};
  return {graph_of(experiment.work()).parameter_count() * sizeof(float)};
}

/// One trial of each arm, or of the control alone.
std::vector<proto::Trial> plan_block(const proto::Experiment& experiment, Registry& registry, std::uint32_t workers,
                                     std::uint64_t gradient_bytes, bool control_alone) {
  const proto::Work& work = experiment.work();
  std::vector<proto::Trial> block;
  for (const proto::Arm& stored : experiment.arms()) {
    if (control_alone && !stored.control()) continue;
    const Arm arm = resolve_arm(stored, registry);
    proto::Trial& trial = block.emplace_back();
    trial.set_arm(stored.name());
    trial.set_workers(workers);
    trial.set_dedicated_servers(arm.backend.ranks(arm.settings, cluster_of(experiment, static_cast<int>(workers))) -
                                workers);
    trial.set_batch(batch_of(work, workers));
    trial.set_gradient_bytes(gradient_bytes);
    if (!is_train(experiment)) continue;
    trial.set_steps_per_epoch(work.training_samples() / (std::uint64_t{workers} * trial.batch()));
    trial.set_peak_lr(rule_of(experiment, trial).schedule->peak());
  }
  return block;
}

std::vector<std::vector<proto::Trial>> plan_repeat(const proto::Experiment& experiment, Registry& registry) {
  std::vector<std::vector<proto::Trial>> blocks;
  for (const std::uint64_t bytes : gradient_sizes(experiment)) {
    if (experiment.workers(0) != 1) blocks.push_back(plan_block(experiment, registry, 1, bytes, true));
    for (const std::uint32_t workers : experiment.workers()) {
      blocks.push_back(plan_block(experiment, registry, workers, bytes, false));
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
