#pragma once

#include "experiments/cli/options.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// The hosts and their links: from --cluster, and from the options that override it.
void read_cluster(const Options& options, proto::Experiment& experiment);

/// --shrink and --slowdown, once the rest of the experiment is known.
void read_scale(const Options& options, proto::Experiment& experiment);

}  // namespace lockstep
