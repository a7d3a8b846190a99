#pragma once

#include <cstddef>
#include <vector>

#include "worker/model/graph.h"

namespace lockstep {

/// Where a node's tensors lie in a program's one pool. A Range that the node does not need is empty.
struct NodeMemory {
  /// The output, as forward writes and reads it.
  Range value;
  /// Where the output is made again for the backward of its only reader, if forward's copy is not kept.
  Range recomputed;
  /// From the node's forward to its backward: a batch norm's means and inverse deviations, a max pool's winning taps,
  /// or the loss's gradient.
  Range saved;
  /// The output's gradient is the sum of these, one from each reader. The node's backward may overwrite them.
  std::vector<Range> gradient_terms;
  /// What the node's backward leaves for each of its inputs. Nothing is left for the images.
  std::vector<Range> input_gradients;

  [[nodiscard]] bool is_recomputed() const { return recomputed.count > 0; }
};

/// Tensors that are never needed at once share memory. An engine that follows the plan keeps to these rules:
/// - In backward, a convolution or a batch norm reads its first input. One that applies ReLU also reads its output,
///   unless it is a batch norm that adds nothing. No other activation is kept.
/// - A batch norm that adds nothing and feeds a single convolution runs again just before that one's backward,
///   unless the engine asks for Recompute::never.
/// - A batch norm's backward may be told to overwrite its input with the input's gradient. What it added gets its
///   gradient in place, in the first term.
/// - The loss writes its input's gradient in forward, as `saved`.
struct MemoryPlan {
  std::vector<NodeMemory> nodes;
  /// In elements. Every tensor starts at a multiple of 64 of them.
  std::size_t pool_size = 0;
};

enum class Recompute { where_cheap, never };

MemoryPlan plan_memory(const Graph& graph, int batch, Recompute recompute = Recompute::where_cheap);

}  // namespace lockstep
