#pragma once

#include <array>
#include <cstdint>

namespace lockstep::standin {

/// As cuDNN was told of it.
struct Tensor {
  std::array<std::int64_t, 4> dimensions;  ///< N, C, H, W
  std::array<std::int64_t, 4> strides;
  bool is_bf16;
  void* data = nullptr;

  [[nodiscard]] std::size_t bytes() const;
};

struct ConvolutionCall {
  enum Role { kX, kW, kY };
  std::array<Tensor, 3> tensors;
  Role result;
  std::array<std::int64_t, 2> stride;
  std::array<std::int64_t, 2> padding;
};

/// Cross-correlation or one of its gradients, summed in fp32.
void convolve(const ConvolutionCall& call);

}  // namespace lockstep::standin
