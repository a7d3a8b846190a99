#pragma once

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "proto/results.pb.h"

namespace lockstep {

inline constexpr std::uint32_t kMostWorkers = 256;
inline constexpr std::uint32_t kMostSteps = 1'000'000;

proto::Machine describe_machine();

/// The experiment that the options ask for on this machine, with every default filled in. Throws an InputError.
proto::Experiment interpret(const Options& options, const proto::Machine& machine, Registry& registry);

}  // namespace lockstep
