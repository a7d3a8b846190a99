#pragma once

#include "common/exchange/arm.h"
#include "proto/control.pb.h"

namespace lockstep {

/// Completes the result of a trial that ran to its end: its status, records, busiest link and warnings.
void judge(proto::TrialResult& result, const std::vector<proto::Report>& reports, const Arm& arm,
           const proto::Results& results);

}  // namespace lockstep
