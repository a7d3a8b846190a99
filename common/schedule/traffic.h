#pragma once

#include <cstdint>
#include <vector>

#include "common/schedule/schedule.h"

namespace lockstep {

/// Bytes in and out of every rank and every host of a cluster.
class Traffic {
 public:
  Traffic(const Cluster& cluster, int ranks) : cluster_(cluster), ranks_(ranks), hosts_(ranks) {}

  void add(Rank from, Rank to, double bytes);

  // The most that any one sends or receives.
  [[nodiscard]] double busiest_rank_bytes() const { return ranks_.most(); }
  [[nodiscard]] double busiest_host_bytes() const { return hosts_.most(); }
  /// A link is a host's; where all the workers have one host, it is a rank's.
  [[nodiscard]] std::uint64_t busiest_link_bytes() const;

 private:
  struct Ledger {
    explicit Ledger(int size) : sent(size), received(size) {}
    void add(int from, int to, double bytes);
    [[nodiscard]] double most() const;

    std::vector<double> sent;
    std::vector<double> received;
  };

  Cluster cluster_;
  Ledger ranks_;
  Ledger hosts_;
};

/// What one exchange of that many bytes on the wire would send.
Traffic traffic_of(const Topology& topology, const Cluster& cluster, int ranks, std::uint64_t bytes);

}  // namespace lockstep
