#pragma once

#include "experiments/cli/options.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// --replay, --jitter and --straggler, once the work and the worker counts are known. A profile overrides the model.
void read_replay(const Options& options, proto::Experiment& experiment);

}  // namespace lockstep
