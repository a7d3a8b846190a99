#pragma once

#include <optional>
#include <string>

#include "worker/model/graph.h"

namespace lockstep {

/// What a batch norm does after normalising, in this order.
struct Epilogue {
  std::optional<int> add;
  bool relu = false;
};

/// Writes a Graph in forward order. Each call takes the nodes that it reads, and returns the one that it adds.
class GraphBuilder {
 public:
  static constexpr int kInput = 0;

  GraphBuilder(std::string name, Shape image);

  int convolution(std::string name, int from, int channels, Window window);
  int batch_norm(std::string name, int from, Epilogue epilogue = {});
  int max_pool(std::string name, int from, Window window);
  int global_average_pool(std::string name, int from);
  int linear(std::string name, int from, int features);

  [[nodiscard]] Shape shape(int node) const { return graph_.nodes[node].shape; }

  /// Adds the loss, and lays out the arenas. The builder is then spent.
  Graph finish(int logits);

 private:
  int add(Node node);
  [[nodiscard]] Shape slide(const Window& window, int from, int channels) const;
  Range add_parameter(int node, const char* suffix, std::vector<std::int64_t> shape);
  void add_parameters(int index);

  Graph graph_;
};

}  // namespace lockstep
