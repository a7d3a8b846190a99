#pragma once

#include "common/exchange/registry.h"
#include "proto/results.pb.h"

namespace lockstep {

/// Finds, before anything starts, whatever would stop the planned trials: bad files, impossible batches, wrong
/// schedules, too little memory. Throws an InputError for the first. Returns a line about the data.
std::string preflight(const proto::Results& planned, Registry& registry);

}  // namespace lockstep
