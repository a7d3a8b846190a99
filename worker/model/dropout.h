#pragma once

#include "common/base/random.h"

namespace lockstep {

/// Which elements a dropout layer keeps. It is a pure function, so all engines agree and backward stores no mask.
struct Dropout {
  float rate = 0;
  std::uint64_t salt = 0;  ///< tells the layers of a model apart

  /// What the element at `index` of the NHWC batch is multiplied by.
  [[nodiscard]] constexpr float factor(std::uint64_t noise_key, std::uint64_t index) const {
    return Random(noise_key).fork(salt).uniform(index) < rate ? 0 : 1 / (1 - rate);
  }
};

}  // namespace lockstep
