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

  void initialise(const Initialisation& how) { graph_.initialisation = how; }

  /// With no bias, as before a batch norm.
  int convolution(std::string name, int from, int channels, Window window);
  /// With a bias, and then ReLU.
  int convolution_relu(std::string name, int from, int channels, Window window);
  int linear(std::string name, int from, int features);
  int linear_relu(std::string name, int from, int features);
  int batch_norm(std::string name, int from, Epilogue epilogue = {}, float epsilon = kBatchNormEpsilon);
  int max_pool(std::string name, int from, Window window);
  int average_pool(std::string name, int from, Window window);
  /// To `size` x `size`. If the input has that size already, this adds nothing and returns `from`.
  int adaptive_average_pool(std::string name, int from, int size);
  int global_average_pool(std::string name, int from);
  int concatenation(std::string name, std::vector<int> from);
  int dropout(std::string name, int from, float rate);

  [[nodiscard]] Shape shape(int node) const { return graph_.nodes[node].shape; }

  /// Adds the loss, and lays out the arenas. The builder is then spent.
  Graph finish(int logits);

 private:
  int add(Node node);
  int rectify(int node);
  [[nodiscard]] Shape slide(const Window& window, int from, int channels) const;
  Range add_parameter(int node, const char* suffix, std::vector<std::int64_t> shape);
  void add_parameters(int index);

  Graph graph_;
};

}  // namespace lockstep
