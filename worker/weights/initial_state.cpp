#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/base/random.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

/// The standard normal distribution as 65,536 equally likely values. Every process of every trial draws a whole model,
/// and a look-up is many times quicker than Random::normal.
class NormalTable {
 public:
  NormalTable() : quantiles_(kSize) {
    double x = 0;
    for (std::size_t i = 0; i < kSize / 2; ++i) {
      const double mass = (static_cast<double>(i) + 0.5) / kSize;  // between 0 and x
      for (int newton = 0; newton < 4; ++newton) {
        const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
        x += (mass - std::erf(x / std::numbers::sqrt2) / 2) / density;
      }
      quantiles_[2 * i] = static_cast<float>(x);
      quantiles_[2 * i + 1] = static_cast<float>(-x);
    }
  }

  void draw(const Random& random, float deviation, std::span<float> values) const {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = deviation * quantiles_[random.below(i, kSize)];
  }

 private:
  static constexpr std::size_t kSize = 1 << 16;
  std::vector<float> quantiles_;
};

void draw_uniform(const Random& random, float bound, std::span<float> values) {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = bound * (2 * random.uniform(i) - 1);
}

}  // namespace

ModelState initial_state(const Graph& graph, std::uint64_t seed) {
  ModelState state{std::vector<float>(graph.parameter_count()), std::vector<float>(graph.statistics_count())};
  const std::span weights(state.weights);
  const Initialisation& how = graph.initialisation;
  const NormalTable normal;
  for (const Node& node : graph.nodes) {
    const Random random = Random(seed).fork("weights").fork(node.name);
    if (node.has_filters()) {
      const Spread& spread = node.operation == Operation::linear ? how.linears : how.convolutions;
      const float bound = 1 / std::sqrt(static_cast<float>(graph.input_shape(node).channels * node.window.taps()));
      const auto fan_out = static_cast<float>(node.shape.channels * node.window.taps());
      const std::span filters = node.weight.of(weights);
      if (spread.kind == Spread::fan_in_uniform) draw_uniform(random, bound, filters);
      if (spread.kind == Spread::fan_out_normal) normal.draw(random, std::sqrt(2 / fan_out), filters);
      if (spread.kind == Spread::normal) normal.draw(random, spread.deviation, filters);
      if (!how.zero_biases) draw_uniform(random.fork("bias"), bound, node.bias.of(weights));
    } else if (node.operation == Operation::batch_norm) {
      std::ranges::fill(node.weight.of(weights), 1.0F);
      std::ranges::fill(node.running_variance().of(std::span(state.statistics)), 1.0F);
    }
  }
  return state;
}

}  // namespace lockstep
