#include "allreduce/schedules/schedules.h"

namespace lockstep {

void direct(Schedule& schedule, const Cluster& cluster) {
  const int n = cluster.workers;
  schedule.split(n);
  for (Rank owner = 0; owner < n; ++owner) {
    for (int distance = 1; distance < n; ++distance) schedule.add((owner + distance) % n, owner, owner);
  }
  schedule.next_round();
  for (Rank owner = 0; owner < n; ++owner) {
    for (int distance = 1; distance < n; ++distance) schedule.copy(owner, (owner + distance) % n, owner);
  }
}

}  // namespace lockstep
