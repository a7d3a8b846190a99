#pragma once

#include "common/group/cluster.h"
#include "experiments/emulation/namespaces.h"
#include "experiments/launcher/launcher.h"

namespace lockstep {

/// The links as they really run, after any scaling. Rates are bytes of TCP payload a second each way; 0 is no limit.
struct Shaping {
  double link_rate = 0;
  double host_link_rate = 0;
  Seconds burst{0};  ///< how much of its idle time a link may make up for
  int packet_bytes = 9000;
};

/// An emulated cluster. Each rank has a network namespace and a link to its host's bridge, and each host a link to the
/// switch. A token bucket shapes both ends of every link, below any backend's sockets.
class Network {
 public:
  struct Counters {
    std::uint64_t bytes = 0;  ///< that the ranks have sent, with headers
    std::uint64_t dropped_packets = 0;
  };

  Network(const Cluster& cluster, int ranks, const Shaping& shaping);

  /// For launch_trial().
  [[nodiscard]] std::vector<Place> places() const;
  [[nodiscard]] Counters counters() const;

 private:
  int ranks_;
  Namespaces spaces_;
};

}  // namespace lockstep
