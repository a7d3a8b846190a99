#pragma once

#include "common/exchange/registry.h"
#include "experiments/director/director.h"
#include "proto/results.pb.h"

namespace lockstep {

/// On GPUs, has the engine time its kernels at each batch of the plan, and stores the choices in the experiment, so
/// that every trial uses the same. A rank does it and then ends: the director must hold no GPU memory while trials run.
void tune(proto::Results& planned, Registry& registry, const TrialRunner& run_trial);

}  // namespace lockstep
