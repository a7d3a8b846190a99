#pragma once

#include "experiments/cli/options.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// Whether this value of --replay is a file, and not a GPU or a time.
bool names_profile(const std::string& replay);

/// --replay, --jitter and --straggler, once the work and the worker counts are known. A profile overrides the model.
void read_replay(const Options& options, proto::Experiment& experiment);

}  // namespace lockstep
