#include <bit>

#include "allreduce/schedules/schedules.h"

namespace lockstep {
namespace {

/// In the binary tree whose nodes are 1 to n from left to right. A node's height is its lowest set bit.
int parent_of(int node, int n) {
  do {
    const int height = node & -node;
    node += (node & (2 * height)) != 0 ? -height : height;
  } while (node > n);
  return node;
}

}  // namespace

// Double binary tree (Sanders, Speck and Träff, 2009). Half of the gradient goes up and down each tree. The second is
// the first moved by one rank, so no rank is an inner node of both, and none sends more than twice the gradient.
void tree(Schedule& schedule, const Cluster& cluster) {
  const int n = cluster.workers;
  const auto root = static_cast<int>(std::bit_floor(static_cast<unsigned>(n)));
  const auto for_each_edge = [&](int height, const auto& visit) {
    for (Chunk half = 0; half < 2; ++half) {
      const auto rank_at = [&](int node) { return (node - 1 + half) % n; };
      for (int node = height; node <= n; node += 2 * height) visit(rank_at(node), rank_at(parent_of(node, n)), half);
    }
    schedule.next_round();
  };
  schedule.split(2);
  for (int height = 1; height < root; height *= 2) {
    for_each_edge(height, [&](Rank child, Rank parent, Chunk half) { schedule.add(child, parent, half); });
  }
  for (int height = root / 2; height > 0; height /= 2) {
    for_each_edge(height, [&](Rank child, Rank parent, Chunk half) { schedule.copy(parent, child, half); });
  }
}

}  // namespace lockstep
