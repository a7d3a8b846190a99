#include "worker/model/graph.h"

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep {

std::size_t Graph::statistics_count() const {
  std::size_t count = 0;
  for (const Node& node : nodes) count += node.statistics.count;
  return count;
}

std::vector<Bucket> plan_buckets(const Graph& graph, std::size_t bucket_bytes) {
  std::vector<Bucket> buckets;
  for (const Parameter& parameter : graph.parameters) {
    if (buckets.empty() || buckets.back().range.count * sizeof(float) >= bucket_bytes) {
      buckets.push_back({.index = buckets.size(), .range = {parameter.range.offset, 0}});
    }
    buckets.back().range.count += parameter.range.count;
    // A node's backward is indivisible: it writes the weights' gradient, and reads the weights for its input's.
    buckets.back().ready_after_node = parameter.node;
  }
  if (!buckets.empty()) buckets.back().ready_after_node = 0;
  return buckets;
}

void require_trainable(const Graph& graph, int batch) {
  for (const Node& node : graph.nodes) {
    if (node.operation == Operation::batch_norm && batch * node.shape.pixels() < 2) {
      throw InputError(fmt::format(
          "{} cannot train on one {}x{} image a worker: batch norm {} would see a single value in each channel; "
          "use a larger batch or larger images",
          graph.name, graph.image().height, graph.image().width, node.name));
    }
  }
}

}  // namespace lockstep
