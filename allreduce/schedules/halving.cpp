#include "allreduce/schedules/schedules.h"

namespace lockstep {
namespace {

/// Chunk c ends on rank c. The ranks that are equal modulo `stride` form a group, which splits into two halves, and
/// each member hands the other half's chunks over. Neighbours go first, so the largest messages stay inside a host.
template <class Visit>
void for_each_handover(int n, int stride, const Visit& visit) {
  const int step = 2 * stride;
  const auto size_of_half = [&](int member) { return (n - member % step + step - 1) / step; };
  for (Rank rank = 0; rank < n; ++rank) {
    for (Chunk chunk = (rank + stride) % step; chunk < n; chunk += step) {
      // Equal halves pair off. Unequal ones deal their chunks round, so that all ranks still move the same bytes.
      const int dealt = size_of_half(rank) == size_of_half(chunk) ? 0 : chunk / step;
      visit(rank, chunk % step + step * ((rank / step + dealt) % size_of_half(chunk)), chunk);
    }
  }
}

}  // namespace

// Recursive halving and doubling: the ring's bytes in 2 log2(n) rounds.
void halving(Schedule& schedule, const Cluster& cluster) {
  const int n = cluster.workers;
  schedule.split(n);
  int stride = 1;
  for (; stride < n; stride *= 2, schedule.next_round()) {
    for_each_handover(n, stride, [&](Rank rank, Rank partner, Chunk chunk) { schedule.add(rank, partner, chunk); });
  }
  for (stride /= 2; stride > 0; stride /= 2, schedule.next_round()) {
    for_each_handover(n, stride, [&](Rank rank, Rank partner, Chunk chunk) { schedule.copy(partner, rank, chunk); });
  }
}

}  // namespace lockstep
