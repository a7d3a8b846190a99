#pragma once

#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {

/// A convolution's filter gradient as one product: dy', which has a row for each filter, times the windows of x, which
/// have a row for each output pixel. Rows are gathered a block at a time, and the result is KRSC as it is. With AVX2
/// this takes a fifth less time than oneDNN's own over ResNet-50.
class FilterGradient {
 public:
  explicit FilterGradient(const Site& site);

  [[nodiscard]] std::size_t scratch_bytes() const;
  void compute(std::byte* scratch) const;

 private:
  void sum_part(Range rows, Range filters, float* block, float* sums) const;
  void gather_window(std::size_t row, float* to) const;

  Site site_;
  std::size_t window_size_;
  /// Threads divide the rows into so many shares, each with a copy of the result, and each share's filters further.
  int shares_;
  std::size_t stride_;  ///< of a block, whose rows hold a window and then a thread's part of dy
};

}  // namespace lockstep::onednn
