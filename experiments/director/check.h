#pragma once

#include <optional>

#include "common/exchange/arm.h"
#include "proto/control.pb.h"

namespace lockstep {

/// What is wrong with a trial's result, if anything, judged from its workers' reports: wrong sums, a first update
/// that is not the one that their gradients call for, or replicas that differ. The ranks watch the loss themselves.
std::optional<std::string> find_fault(std::span<const proto::Report> workers, const Arm& arm, const UpdateRule& rule);

}  // namespace lockstep
