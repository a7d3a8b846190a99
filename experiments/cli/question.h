#pragma once

#include "experiments/cli/basis.h"

namespace lockstep {

/// The results of `predict` with these options. Throws an InputError.
proto::Results answer(const Options& options, const Basis& basis = {});

}  // namespace lockstep
