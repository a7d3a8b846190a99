#pragma once

#include <set>

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "experiments/cluster/job_layout.h"

/// What an experiment takes from a job that someone else's launcher started.
namespace lockstep {

/// --interface; and if there is a `job`, its real hosts, unless the user has grouped the workers. After read_cluster().
void read_hosts(const Options& options, const JobLayout* job, proto::Experiment& experiment);

/// Powers of two, and the most for which every arm has ranks and GPUs. For `train`, only the most.
std::set<std::uint32_t> usual_workers(const JobLayout& job, const proto::Experiment& experiment, Registry& registry);

/// Throws an InputError if no Cluster describes where the workers are, unless the user has grouped them.
void require_even_hosts(const Options& options, const JobLayout& job, const proto::Experiment& experiment);

}  // namespace lockstep
