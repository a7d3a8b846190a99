#pragma once

#include <cstdint>
#include <vector>

#include "common/schedule/schedule.h"

namespace lockstep {

/// Bytes in and out of every link of a cluster. A link is a host's; where there is only one host, it is a rank's.
class Traffic {
 public:
  Traffic(const Cluster& cluster, int ranks) : cluster_(cluster), sent_(ranks), received_(ranks) {}

  void add(Rank from, Rank to, double bytes);
  /// The most bytes that one link sends or receives.
  [[nodiscard]] std::uint64_t busiest_link_bytes() const;

 private:
  Cluster cluster_;
  std::vector<double> sent_;
  std::vector<double> received_;
};

/// What one exchange of that many bytes on the wire would send.
Traffic traffic_of(const Topology& topology, const Cluster& cluster, int ranks, std::uint64_t bytes);

}  // namespace lockstep
