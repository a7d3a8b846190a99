#include "allreduce/schedules/schedules.h"

namespace lockstep {

// A ring inside each host leaves every worker with the host's sum of one lane of the gradient. Each lane then goes
// round a ring of the hosts, and round each host again. So a host's link carries what one worker's would in a ring of
// hosts.
void hierarchical(Schedule& schedule, const Cluster& cluster) {
  const int hosts = cluster.hosts();
  const int lanes = cluster.workers_on(0);
  const auto worker = [&](int host, int place) {
    return cluster.first_on(host % hosts) + place % cluster.workers_on(host % hosts);
  };
  const auto inside_hosts = [&](bool summing) {
    for (int round = 0; round < lanes - 1; ++round, schedule.next_round()) {
      for (int host = 0; host < hosts && round < cluster.workers_on(host) - 1; ++host) {
        for (Chunk chunk = 0; chunk < hosts * lanes; ++chunk) {
          const int place = chunk % lanes + round;
          if (summing) schedule.add(worker(host, place + 1), worker(host, place + 2), chunk);
          if (!summing) schedule.copy(worker(host, place), worker(host, place + 1), chunk);
        }
      }
    }
  };

  schedule.split(hosts * lanes);
  inside_hosts(true);
  for (int round = 0; round < 2 * (hosts - 1); ++round, schedule.next_round()) {
    for (Chunk chunk = 0; chunk < hosts * lanes; ++chunk) {
      const Rank from = worker(chunk / lanes + round, chunk % lanes);
      const Rank to = worker(chunk / lanes + round + 1, chunk % lanes);
      if (round < hosts - 1) schedule.add(from, to, chunk);
      if (round >= hosts - 1) schedule.copy(from, to, chunk);
    }
  }
  inside_hosts(false);
}

}  // namespace lockstep
