#pragma once

#include "common/exchange/registry.h"
#include "experiments/cluster/job_layout.h"
#include "proto/results.pb.h"

namespace lockstep {

/// Finds, before anything starts, whatever would stop the planned trials: bad files, impossible batches, wrong
/// schedules, too little memory. Throws an InputError for the first. Returns a line about the data.
/// Without a `job`, all ranks are on this machine.
std::string preflight(const proto::Results& planned, Registry& registry, const JobLayout* job = nullptr);

}  // namespace lockstep
