#pragma once

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "proto/results.pb.h"

namespace lockstep {

class JobLayout;

/// Results with everything but the trials. Throws an InputError. `save` is as for plan_trials().
proto::Results plan_experiment(const Options& options, Registry& registry, const std::string& save = "",
                               const JobLayout* job = nullptr);

}  // namespace lockstep
