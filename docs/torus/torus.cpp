#include <allreduce/plugin.h>

using lockstep::Chunk, lockstep::Rank;

// Workers stand in a grid. Rings along the rows sum each chunk into one column, a ring down that column completes it,
// and the result goes back the same way: the bytes of one ring, in far fewer rounds.
static void torus(lockstep::Schedule& schedule, const lockstep::Cluster& cluster) {
  const int n = cluster.workers;
  int rows = 1;
  for (int divisor = 2; divisor * divisor <= n; ++divisor) rows = n % divisor == 0 ? divisor : rows;
  const int columns = n / rows;
  const auto at = [&](int row, int column) -> Rank { return row % rows * columns + column % columns; };

  // Every ring passes its chunk on by one place a round. Sums end where the chunk is at home, and copies start there.
  const auto pass = [&](bool along_rows, bool summing) {
    for (int round = 0; round < (along_rows ? columns : rows) - 1; ++round, schedule.next_round()) {
      const int place = summing ? round + 1 : round;
      for (Chunk chunk = 0; chunk < n; ++chunk) {
        const int row = chunk / columns;
        for (int ring = 0; ring < (along_rows ? rows : 1); ++ring) {
          const Rank from = along_rows ? at(ring, chunk + place) : at(row + place, chunk);
          const Rank to = along_rows ? at(ring, chunk + place + 1) : at(row + place + 1, chunk);
          summing ? schedule.add(from, to, chunk) : schedule.copy(from, to, chunk);
        }
      }
    }
  };
  schedule.split(n);
  pass(true, true);
  pass(false, true);
  pass(false, false);
  pass(true, false);
}

LOCKSTEP_PLUGIN(registry) { registry.add(lockstep::schedule_backend("torus", "all-reduce on a 2-D torus", torus)); }
