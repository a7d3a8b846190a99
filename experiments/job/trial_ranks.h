#pragma once

#include <vector>

#include "common/group/cluster.h"
#include "proto/traits.h"

namespace lockstep {

/// Which ranks of a job serve the trial, in the order of their ranks in it: the first as workers, the last as dedicated
/// servers.
inline std::vector<Rank> cast_of(const proto::Trial& trial, int world_size) {
  std::vector<Rank> cast(ranks_of(trial));
  for (Rank rank = 0; rank < ranks_of(trial); ++rank) {
    cast[rank] = rank < static_cast<Rank>(trial.workers()) ? rank : rank + world_size - ranks_of(trial);
  }
  return cast;
}

}  // namespace lockstep
