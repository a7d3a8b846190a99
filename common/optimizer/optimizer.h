#pragma once

#include "common/device/device.h"

namespace lockstep {

/// How the mean gradient becomes new weights. Every rule is element-wise, so an arena may be cut anywhere.
struct UpdateRule {
  enum class Kind {
    sgd,
    mean,  ///< the result is the mean itself: for timing an exchange alone
  };
  Kind kind = Kind::sgd;
  float lr = 0;
  float momentum = 0;
  float weight_decay = 0;
};

/// A rule with its state. A server and every all-reduce worker run this same one.
class Optimizer {
 public:
  Optimizer(Device& device, const UpdateRule& rule, std::size_t elements, Deadline deadline);

  /// `scale` times `sum` is the mean gradient. `state_offset` says which of this optimizer's elements these are.
  void apply(Stream& stream, std::span<float> weights, std::span<const float> sum, float scale,
             std::size_t state_offset);

 private:
  UpdateRule rule_;
  Buffer<float> velocity_;
};

}  // namespace lockstep
