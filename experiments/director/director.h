#pragma once

#include <functional>

#include "experiments/launcher/launcher.h"

namespace lockstep {

/// Runs a trial on some ranks, or throws a RunError.
using TrialRunner = std::function<Outcome(const proto::Experiment&, const proto::Trial&, const Arm&, const Tick&)>;

/// Runs the plan in order and adds each trial's result, calling `keep` after each. Once an arm has failed at a worker
/// count, its later repeats there are skipped; the other arms go on. Throws Interrupted.
void direct(proto::Results& results, Registry& registry, const TrialRunner& run_trial,
            const std::function<void(const proto::Results&)>& keep);

}  // namespace lockstep
