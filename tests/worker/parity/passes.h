#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "worker/weights/state.h"

/// A forward and a backward pass of each model, and then an evaluation, that PyTorch has also made: see
/// record_pytorch_passes.py.
namespace lockstep::test::parity {

class Passes {
 public:
  static constexpr int kSamples = 3;
  static constexpr std::uint64_t kNoiseKey = 7;

  /// Throws if the model has no record.
  explicit Passes(const std::string& model);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] ModelState state() const;
  [[nodiscard]] std::vector<float> images() const;
  [[nodiscard]] std::vector<std::int32_t> labels() const;

  // Each is an L2 distance from PyTorch's, over the length of PyTorch's.
  [[nodiscard]] double loss_error(float loss) const;
  [[nodiscard]] double logits_error(std::span<const float> logits) const;
  [[nodiscard]] double statistics_error(std::span<const float> statistics) const;
  /// The worse of two measures: on the gradient as it is, and with every tensor scaled to length 1, so that no small
  /// one hides behind the large.
  [[nodiscard]] double gradient_error(std::span<const float> gradients) const;

 private:
  [[nodiscard]] double error(const std::string& name, const std::vector<double>& ours) const;

  std::map<std::string, std::vector<double>> record_;
  Graph graph_;
};

}  // namespace lockstep::test::parity
