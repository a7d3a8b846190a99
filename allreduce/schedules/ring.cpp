#include "allreduce/schedules/schedules.h"

namespace lockstep {

// Each chunk goes round once, gathering the sum, and once more to hand it out.
void ring(Schedule& schedule, const Cluster& cluster) {
  const int n = cluster.workers;
  schedule.split(n);
  for (int round = 0; round < 2 * (n - 1); ++round, schedule.next_round()) {
    for (Rank rank = 0; rank < n; ++rank) {
      const Chunk chunk = (rank - round + 2 * n) % n;
      if (round < n - 1) {
        schedule.add(rank, (rank + 1) % n, chunk);
      } else {
        schedule.copy(rank, (rank + 1) % n, chunk);
      }
    }
  }
}

}  // namespace lockstep
