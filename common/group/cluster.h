#pragma once

#include <algorithm>

namespace lockstep {

/// Workers take the first ranks, and dedicated servers the rest.
using Rank = int;

/// How a trial's workers are spread over hosts: in order, filling each host before the next.
struct Cluster {
  int workers = 1;
  int workers_per_host = workers;

  [[nodiscard]] int hosts() const { return (workers + workers_per_host - 1) / workers_per_host; }
  /// A dedicated server has a host to itself.
  [[nodiscard]] int host_of(Rank rank) const {
    return rank < workers ? rank / workers_per_host : hosts() + rank - workers;
  }
  [[nodiscard]] Rank first_on(int host) const { return host * workers_per_host; }
  [[nodiscard]] int workers_on(int host) const { return std::min(workers_per_host, workers - first_on(host)); }
};

}  // namespace lockstep
