#pragma once

#include "experiments/director/director.h"

namespace lockstep {

class Crew;

/// On the crew, or without one on fresh processes.
TrialRunner runner_of(Crew* crew);

/// Runs the planned trials, and calls `keep` after each. False if it was interrupted. `folder` is as for
/// direct().
bool conduct(proto::Results& results, Registry& registry, const std::function<void(const proto::Results&)>& keep,
             const std::string& folder = "", Crew* crew = nullptr);

/// Whether every planned trial ran and was right.
bool is_complete(const proto::Results& results);

}  // namespace lockstep
