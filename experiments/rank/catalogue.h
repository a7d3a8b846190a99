#pragma once

#include <array>

#include "common/exchange/arm.h"
#include "common/optimizer/optimizer.h"
#include "common/schedule/traffic.h"
#include "experiments/job/trial_ranks.h"
#include "proto/traits.h"
#include "worker/data/data_set.h"
#include "worker/model/graph.h"

/// From the names in an experiment to the things that they name. The director and every rank read it the same way.
namespace lockstep {

/// Every backend that comes with lockstep.
Registry standard_registry();

const proto::Arm& arm_named(const proto::Experiment& experiment, const std::string& name);
Arm resolve_arm(const proto::Arm& stored, Registry& registry);

/// Whether it moves gradients that mean nothing, so that it can run as a scale model.
inline bool is_scalable(const proto::Experiment& experiment) {
  return experiment.has_replay() || (is_exchange(experiment) && !is_on_gpus(experiment));
}

/// Whether the replayed time was derived from that of another model or batch.
inline bool is_estimated(const proto::Replay& replay, const proto::Trial& trial) {
  return replay.estimated() || replay.profile().batch() != trial.batch();
}

/// Where worker 0 leaves its weights until the director has judged the trial.
inline std::string unjudged_weights(const proto::Trial& trial) { return trial.save() + ".unjudged"; }

/// The schedule that stands in for a library's own; empty for any other arm.
std::string modelled_by(const Arm& arm);

/// The gradient's size in the arm's wire type.
inline std::uint64_t wire_bytes_of(const Arm& arm, const proto::Trial& trial) {
  return trial.gradient_bytes() / sizeof(float) * element_bytes(arm.settings.wire());
}

/// A host's bytes, or on one host a rank's.
double busiest_link_of(const Traffic& traffic, const proto::Experiment& experiment, const proto::Trial& trial);

Cluster cluster_of(const proto::Experiment& experiment, int workers);
/// Only `train` needs the trial, whose global batch and length decide the rate.
UpdateRule rule_of(const proto::Experiment& experiment, const proto::Trial& trial = {});
Graph graph_of(const proto::Work& work);
DataShape shape_of(const proto::Work& work);
std::unique_ptr<DataSet> data_of(const proto::Experiment& experiment);

// The names of an enumeration's values, in their order.
inline constexpr std::array kAugmentationNames{"none", "flip", "crop"};
inline constexpr std::array kScalingNames{"none", "linear", "sqrt"};
inline constexpr std::array kDecayNames{"none", "step", "cosine"};

}  // namespace lockstep
