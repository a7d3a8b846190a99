#pragma once

#include <vector>

#include "common/exchange/exchange.h"

namespace lockstep {

/// Gradients whose sum every rank knows, so that it can check each element of a result by itself. They repeat with a
/// prime period, which makes writing and checking them as quick as a copy.
///
/// Every worker gives 1, and one worker, a different one from element to element and step to step, gives far more. So a
/// contribution that is lost or doubled shows even through a 16-bit wire.
class KnownGradients {
 public:
  explicit KnownGradients(const ExchangeContext& context);

  /// These fill a whole arena on the host.
  static void write_initial_weights(std::span<float> weights);
  void write_gradients(Step step, std::span<float> gradients) const;

  /// Takes the step as one process would, in double precision, and counts the weights that differ.
  /// Under SGD, call it once for each step, in order.
  std::uint64_t count_wrong(Step step, std::span<const float> weights);

 private:
  Rank rank_;
  int workers_;
  UpdateRule rule_;
  double tolerance_;
  std::vector<double> weights_;
  std::vector<double> velocity_;
};

}  // namespace lockstep
