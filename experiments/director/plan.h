#pragma once

#include <vector>

#include "common/exchange/registry.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// Every trial, in the order of running. Each repeat visits the worker counts (and sizes) in shuffled order, and at
/// each runs every arm once in shuffled order, so that the two halves of a pair are close in time and neither is always
/// first. `save` goes to the first arm's first trial at the most workers.
std::vector<proto::Trial> plan_trials(const proto::Experiment& experiment, Registry& registry, const std::string& save);

}  // namespace lockstep
