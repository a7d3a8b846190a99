#pragma once

#include <functional>

#include "experiments/launcher/launcher.h"

namespace lockstep {

/// Runs a trial on some ranks, or throws a RunError.
using TrialRunner = std::function<Outcome(const proto::Experiment&, const proto::Trial&, const Arm&, const Tick&)>;

/// Runs what is left of the plan in order and adds each trial's result, calling `keep` after each. Once an arm has
/// failed at a worker count, its later repeats there are skipped; the other arms go on. Throws Interrupted.
///
/// If there is a `folder`, trials with epochs leave their checkpoints there, and go on from those that they find.
void direct(proto::Results& results, Registry& registry, const TrialRunner& run_trial,
            const std::function<void(const proto::Results&)>& keep, const std::string& folder = "");

}  // namespace lockstep
