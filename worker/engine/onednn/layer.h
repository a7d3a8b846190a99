#pragma once

#include <memory>

#include "worker/engine/engine.h"

namespace lockstep::onednn {

/// One node's work. Before backward, the terms of the output's gradient are summed into the first.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual void forward() = 0;
  virtual void backward() = 0;
  virtual void evaluate() { forward(); }
  /// Writes NodeMemory::recomputed.
  virtual void recompute() {}
  /// Whether backward adds Site::last_gradient_term itself, which saves a sweep.
  [[nodiscard]] virtual bool adds_last_term() const { return false; }

  /// Layers run one at a time, so all share one scratch area, which is allocated once all have said what they need.
  [[nodiscard]] virtual std::size_t scratch_bytes() const { return 0; }
  virtual void use_scratch(std::byte* /*scratch*/) {}
};

/// A node with its tensors' addresses, which never change. One that the node does not have is null.
struct Site {
  const Node& node;
  Shape input_shape;
  int batch;
  int threads;

  const float* input;
  const float* input_in_backward;
  const float* addend;
  float* output;
  float* recomputed;
  float* saved;

  float* output_gradient;
  const float* last_gradient_term;  ///< if there are several
  float* input_gradient;

  const float* weight;
  const float* bias;
  float* weight_gradient;
  float* bias_gradient;
  float* running_mean;
  float* running_variance;

  /// The output's pixels in the whole batch.
  [[nodiscard]] std::size_t rows() const { return batch * node.shape.pixels(); }
};

/// One of a concatenation's inputs.
struct Branch {
  std::size_t channels;
  const float* value;
  float* gradient;
};

/// What the loss reads and writes outside the pool.
struct LossTerminals {
  const std::int32_t* const& labels;
  float& loss;
  std::vector<float>& logits;
};

std::unique_ptr<Layer> make_convolution(const Site& site);
/// The same result, faster, where suits_winograd() says so.
std::unique_ptr<Layer> make_winograd(const Site& site);
std::unique_ptr<Layer> make_linear(const Site& site);
/// Follows any of those with the node's bias and ReLU, if it has them.
std::unique_ptr<Layer> with_bias(const Site& site, std::unique_ptr<Layer> product);
std::unique_ptr<Layer> make_batch_norm(const Site& site);
std::unique_ptr<Layer> make_max_pool(const Site& site);
std::unique_ptr<Layer> make_average_pool(const Site& site);
std::unique_ptr<Layer> make_concatenation(const Site& site, std::vector<Branch> branches);
std::unique_ptr<Layer> make_dropout(const Site& site, const std::uint64_t& noise_key);
std::unique_ptr<Layer> make_loss(const Site& site, LossTerminals terminals);

/// At least so many floats, as an odd number of cache lines. Rows so far apart spread over all sets of a cache.
inline std::size_t odd_lines(std::size_t floats) { return ((floats + 15) / 16 | 1) * 16; }

/// Calls `body(part, range)` for each of `threads` parts of `count` items, in parallel. The parts do not depend on how
/// many threads OpenMP grants, and so neither does any result.
template <class Body>
void in_parts(int threads, std::size_t count, const Body& body) {
#pragma omp parallel for schedule(static) num_threads(threads)
  for (int part = 0; part < threads; ++part) body(part, Range{0, count}.part(part, threads));
}

}  // namespace lockstep::onednn
