#pragma once

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "experiments/cluster/job_layout.h"
#include "experiments/rank/survey.h"

namespace lockstep {

inline constexpr std::uint32_t kMostWorkers = 256;
inline constexpr std::uint32_t kMostSteps = 1'000'000;

/// More can be predicted than run.
std::uint32_t most_workers(const Options& options);

/// The experiment that the options ask for on this machine, or of that `job`, with every default filled in. Throws an
/// InputError.
proto::Experiment interpret(const Options& options, const proto::Machine& machine, Registry& registry,
                            const JobLayout* job = nullptr);

}  // namespace lockstep
