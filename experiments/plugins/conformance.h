#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/exchange/arm.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// One case of the suite that every backend must pass.
struct ConformanceCase {
  std::string title;
  Cluster cluster;
  proto::Drill drill;
};

std::vector<ConformanceCase> conformance_cases(const Arm& arm);

/// Runs the case on processes of its own, and says what went wrong, if anything did. `base` has the arm and the engine.
std::optional<std::string> run_case(const ConformanceCase& given, const Arm& arm, const proto::Experiment& base);

}  // namespace lockstep
