#pragma once

#include <functional>

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "experiments/director/director.h"
#include "proto/results.pb.h"

namespace lockstep {

class Crew;
class JobLayout;

/// Results with everything but the trials. Throws an InputError. `save` is as for plan_trials().
proto::Results plan_experiment(const Options& options, Registry& registry, const std::string& save = "",
                               const JobLayout* job = nullptr);

/// On the crew, or without one on fresh processes.
TrialRunner runner_of(Crew* crew);

/// Runs the planned trials, and calls `keep` after each. False if it was interrupted. `folder` is as for
/// direct().
bool conduct(proto::Results& results, Registry& registry, const std::function<void(const proto::Results&)>& keep,
             const std::string& folder = "", Crew* crew = nullptr);

/// Whether every planned trial ran and was right.
bool is_complete(const proto::Results& results);

}  // namespace lockstep
