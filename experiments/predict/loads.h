#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/exchange/arm.h"
#include "common/schedule/traffic.h"

namespace lockstep::predict {

/// Something that transfers queue for. Each direction of a link is one.
struct Resource {
  enum class Kind : std::uint8_t { link, host_link, processor };

  Kind kind;
  int owner;  ///< a host; for a host link, a worker
};

/// What one round asks of one resource, in gradients.
struct Load {
  int resource;
  double moved;
  double added;
};

struct Round {
  std::vector<Load> loads;
  /// Whether it makes the longest way of any chunk cross the network once more.
  bool crosses_network = false;
};

/// A schedule as the load that each round puts on the cluster, whatever its rates. Resources that carry the same in
/// every round behave alike, and only one of them is kept: so a ring's two million transfers become a few thousand
/// loads.
struct Loads {
  std::vector<Resource> resources;
  std::vector<Round> rounds;
  Pacing pacing;
  Traffic traffic;  ///< in gradients
};

/// The arm must have a schedule. Throws an InputError if that is wrong, or too irregular to hold.
Loads survey(const Arm& arm, const Cluster& cluster);

/// "the link of host 0".
std::string describe(const Resource& resource, const Cluster& cluster);

}  // namespace lockstep::predict
