#pragma once

#include "experiments/cluster/job_layout.h"

/// What `lockstep doctor` says of the ranks, as text for a terminal.
namespace lockstep {

std::string format_ranks(const JobLayout& job);

/// Between the hosts' first ranks: every pair both ways among a few hosts, and otherwise each host to the next.
std::vector<proto::Link> links_to_measure(const JobLayout& job);
std::string format_links(const JobLayout& job, const std::vector<proto::Link>& measured);

/// What would distort or stop an experiment on these ranks, each with its remedy.
std::vector<std::string> advice_on(const JobLayout& job);

}  // namespace lockstep
