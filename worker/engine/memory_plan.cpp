#include "worker/engine/memory_plan.h"

#include <algorithm>
#include <deque>

namespace lockstep {
namespace {

constexpr std::size_t kAlignment = 64;

/// Memory that is in use from one moment of a step to another, both included.
struct Block {
  Range range;
  int first_use;
  int last_use;

  Block* use_until(int moment) {
    last_use = std::max(last_use, moment);
    return this;
  }
  [[nodiscard]] bool meets(const Block& other) const {
    return first_use <= other.last_use && other.first_use <= last_use;
  }
};

/// Largest first, each in the lowest gap that is free for its whole life. Returns the size of the pool.
std::size_t place(std::deque<Block>& blocks) {
  std::vector<Block*> waiting;
  waiting.reserve(blocks.size());
  for (Block& block : blocks) waiting.push_back(&block);
  std::ranges::sort(waiting, std::greater(),
                    [](const Block* block) { return std::pair(block->range.count, -block->first_use); });

  std::vector<const Block*> placed;  // by offset
  std::size_t pool_size = 0;
  for (Block* block : waiting) {
    for (const Block* other : placed) {
      if (!block->meets(*other)) continue;
      if (block->range.end() <= other->range.offset) break;
      block->range.offset =
          std::max(block->range.offset, (other->range.end() + kAlignment - 1) / kAlignment * kAlignment);
    }
    const auto offset_of = [](const Block* other) { return other->range.offset; };
    placed.insert(std::ranges::upper_bound(placed, block->range.offset, {}, offset_of), block);
    pool_size = std::max(pool_size, block->range.end());
  }
  return pool_size;
}

/// Walks through a step, and notes when each tensor is first and last used. Node i runs forward at moment i.
class Planner {
 public:
  Planner(const Graph& graph, int batch, Recompute recompute)
      : graph_(graph), batch_(batch), recompute_(recompute), nodes_(graph.nodes.size()) {
    for (int node = 0; node <= graph.loss_node(); ++node) forward(node);
    for (int node = graph.loss_node(); node > 0; --node) backward(node);
  }

  MemoryPlan finish() {
    MemoryPlan plan{.pool_size = place(blocks_)};
    const auto range_of = [](const Block* block) { return block != nullptr ? block->range : Range{}; };
    for (const NodeBlocks& node : nodes_) {
      NodeMemory memory{range_of(node.value), range_of(node.recomputed), range_of(node.saved)};
      std::ranges::transform(node.gradient_terms, std::back_inserter(memory.gradient_terms), range_of);
      std::ranges::transform(node.input_gradients, std::back_inserter(memory.input_gradients), range_of);
      plan.nodes.push_back(std::move(memory));
    }
    return plan;
  }

 private:
  struct NodeBlocks {
    Block* value = nullptr;
    Block* recomputed = nullptr;
    Block* saved = nullptr;
    std::vector<Block*> gradient_terms;
    std::vector<Block*> input_gradients;
    int readers = 0;
  };

  Block* new_block(std::size_t count, int moment) { return &blocks_.emplace_back(Block{{0, count}, moment, moment}); }
  [[nodiscard]] std::size_t size_of(int node) const { return batch_ * graph_.nodes[node].shape.size(); }

  void forward(int index) {
    const Node& node = graph_.nodes[index];
    NodeBlocks& own = nodes_[index];
    for (const int input : node.inputs) {
      nodes_[input].value->use_until(index);
      ++nodes_[input].readers;
    }
    if (node.operation != Operation::loss) own.value = new_block(size_of(index), index);
    if (node.operation == Operation::loss) own.saved = new_block(size_of(node.inputs.front()), index);
    if (node.operation == Operation::batch_norm) own.saved = new_block(node.statistics.count, index);
    if (node.operation == Operation::max_pool) own.saved = new_block(size_of(index), index);
  }

  void backward(int index) {
    const int now = 2 * graph_.loss_node() + 1 - index;
    const Node& node = graph_.nodes[index];
    NodeBlocks& own = nodes_[index];
    for (Block* term : own.gradient_terms) term->use_until(now);
    if (own.saved != nullptr) own.saved->use_until(now);

    const int source = node.inputs.front();
    if (recompute_ == Recompute::where_cheap && node.has_filters() && is_cheap_to_recompute(source)) {
      nodes_[source].recomputed = new_block(size_of(source), now);
    } else if (node.has_filters() || node.operation == Operation::batch_norm) {
      nodes_[source].value->use_until(now);
    }
    if (node.relu && (node.has_filters() || node.inputs.size() > 1)) own.value->use_until(now);

    for (std::size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const int input = node.inputs[slot];
      own.input_gradients.push_back(input == 0 ? nullptr : input_gradient(index, slot, now));
      if (input != 0) nodes_[input].gradient_terms.push_back(own.input_gradients.back());
    }
  }

  [[nodiscard]] bool is_cheap_to_recompute(int index) const {
    const Node& node = graph_.nodes[index];
    return node.operation == Operation::batch_norm && node.inputs.size() == 1 && nodes_[index].readers == 1;
  }

  Block* input_gradient(int index, std::size_t slot, int now) {
    const Node& node = graph_.nodes[index];
    const int input = node.inputs[slot];
    if (node.operation == Operation::loss) return nodes_[index].saved;
    if (node.operation == Operation::batch_norm) {
      if (slot == 1) return nodes_[index].gradient_terms.front();
      const Node& source = graph_.nodes[input];
      if (source.has_filters() && !source.relu && nodes_[input].readers == 1) return nodes_[input].value;
    }
    return new_block(size_of(input), now);
  }

  const Graph& graph_;
  std::size_t batch_;
  Recompute recompute_;
  std::deque<Block> blocks_;
  std::vector<NodeBlocks> nodes_;
};

}  // namespace

MemoryPlan plan_memory(const Graph& graph, int batch, Recompute recompute) {
  return Planner(graph, batch, recompute).finish();
}

}  // namespace lockstep
