#pragma once

#include "experiments/cluster/job_layout.h"

namespace lockstep {

/// What about the job distorts a trial of that backend on `cluster`, as the names of warnings.
std::vector<std::string> job_warnings(const JobLayout& job, const proto::Experiment& experiment,
                                      const proto::Trial& trial, const Cluster& cluster, const std::string& backend);

/// Whether the rank is bound to so few of its machine's cores that the exchange has none beside those threads.
bool is_pinned(const proto::Survey& survey, int threads);

/// Why the backend may not use the same network as the others, if that is so.
std::optional<std::string> other_network(const JobLayout& job, const std::string& backend);

/// As a rank recorded it.
std::optional<std::string> variable_of(const proto::Survey& survey, const std::string& name);

}  // namespace lockstep
