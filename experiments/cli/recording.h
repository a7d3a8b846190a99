#pragma once

#include "experiments/cli/options.h"
#include "proto/profile.pb.h"

namespace lockstep {

/// Times the model that the options name, on this machine's engine. Throws an InputError.
proto::Profile record_here(const Options& options);

}  // namespace lockstep
