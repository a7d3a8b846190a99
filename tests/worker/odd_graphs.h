#pragma once

#include <cmath>
#include <cstring>

#include "common/base/random.h"
#include "worker/model/builder.h"
#include "worker/weights/state.h"

/// Seeded graphs on which every engine is held to the reference, and measures of the difference.
namespace lockstep::test {

inline constexpr int kInput = GraphBuilder::kInput;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(Random(seed).fork("dice")) {}
  int roll(int least, int most) { return least + static_cast<int>(random_.below(rolls_++, most - least + 1)); }

 private:
  Random random_;
  std::uint64_t rolls_ = 0;
};

inline Window odd_window(Dice& dice) {
  Window window{dice.roll(1, 5), dice.roll(1, 5), dice.roll(1, 3)};
  window.pad_height = dice.roll(0, window.height / 2);
  window.pad_width = dice.roll(0, window.width / 2);
  return window;
}

inline const std::vector<std::string> kOperations{
    "convolution",         "convolution, ReLU",     "linear, ReLU", "batch norm",   "batch norm, ReLU",
    "batch norm, add",     "batch norm, add, ReLU", "max pool",     "average pool", "adaptive average pool",
    "global average pool", "concatenation",         "dropout"};

/// One operation on odd shapes, after a convolution whose gradient shows whether it passed back the right thing.
inline Graph graph_around(const std::string& operation, Dice& dice) {
  GraphBuilder g(operation, {dice.roll(5, 11), dice.roll(5, 11), dice.roll(1, 4)});
  const int channels = dice.roll(2, 37);
  int x = g.convolution("first", kInput, channels, Window::centred(3));
  if (operation == "convolution") {
    const int filters = dice.roll(1, 37);
    x = g.convolution("tested", x, filters, odd_window(dice));
  } else if (operation == "convolution, ReLU") {
    const int filters = dice.roll(1, 37);
    x = g.convolution_relu("tested", x, filters, odd_window(dice));
  } else if (operation == "linear, ReLU") {
    x = g.linear_relu("tested", x, dice.roll(8, 37));
  } else if (operation == "max pool") {
    x = g.max_pool("tested", x, odd_window(dice));
  } else if (operation == "average pool") {
    x = g.average_pool("tested", x, odd_window(dice));
  } else if (operation == "adaptive average pool") {
    x = g.adaptive_average_pool("tested", x, dice.roll(2, 13));
  } else if (operation == "global average pool") {
    x = g.global_average_pool("tested", x);
  } else if (operation == "concatenation") {
    x = g.concatenation("tested", {x, kInput, g.convolution("side", kInput, dice.roll(1, 9), {}), x});
  } else if (operation == "dropout") {
    x = g.dropout("tested", x, 0.3F);
  } else {
    Epilogue epilogue{.relu = operation.ends_with("ReLU")};
    if (operation.find("add") != std::string::npos) epilogue.add = g.convolution("side", kInput, channels, {});
    x = g.batch_norm("tested", x, epilogue, 0.01F);
  }
  return g.finish(g.linear("fc", x, dice.roll(2, 9)));
}

/// Nodes that read any earlier ones, so that an activation has many readers of every kind.
inline Graph tangle(Dice& dice) {
  const int channels = dice.roll(2, 19);
  GraphBuilder g("tangle", {dice.roll(3, 6), dice.roll(3, 6), channels});
  int last = kInput;
  std::vector<int> alike{kInput};  // all but the concatenations
  const auto any = [&] { return alike[dice.roll(0, static_cast<int>(alike.size()) - 1)]; };
  std::vector<int> ends;
  for (int i = 0; i < 12; ++i) {
    const std::string name = "node" + std::to_string(i);
    const int from = dice.roll(0, 1) == 0 ? last : any();
    const int kind = dice.roll(0, 9);
    Epilogue epilogue{.relu = dice.roll(0, 1) == 0};
    if (kind == 5) epilogue.add = any();
    if (kind <= 1) last = g.convolution(name, from, channels, Window::centred(2 * kind + 1));
    if (kind == 2) last = g.max_pool(name, from, Window::centred(3));
    if (kind >= 3 && kind <= 5) last = g.batch_norm(name, from, epilogue);
    if (kind == 6) last = g.convolution_relu(name, from, channels, Window::centred(3));
    if (kind == 7) last = g.average_pool(name, from, Window::centred(3));
    if (kind == 8) last = g.dropout(name, from, 0.25F);
    if (kind == 9) last = g.convolution(name, g.concatenation(name + ".both", {from, any()}), channels, {});
    std::erase(ends, from);
    ends.push_back(last);
    alike.push_back(last);
  }
  ends.pop_back();
  for (const int end : ends) last = g.batch_norm("join" + std::to_string(end), last, {.add = end});
  return g.finish(g.linear("fc", last, 5));
}

/// Batch norms start as the identity, which would hide mistakes in their scales and biases.
inline ModelState varied_state(const Graph& graph) {
  ModelState state = initial_state(graph, 3);
  for (const Node& node : graph.nodes) {
    if (node.operation != Operation::batch_norm) continue;
    for (const Range range : {node.weight, node.bias}) {
      for (std::size_t i = range.offset; i < range.end(); ++i) state.weights[i] += 0.5F * Random(4).normal(i);
    }
  }
  return state;
}

inline double distance(std::span<const float> a, std::span<const float> b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i) squares += (a[i] - b[i]) * (a[i] - b[i]);
  return std::sqrt(squares);
}

inline double length(std::span<const float> values) { return distance(values, std::vector<float>(values.size())); }

inline bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

}  // namespace lockstep::test
