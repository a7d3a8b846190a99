#pragma once

#include <string>
#include <vector>

#include "common/device/cuda/vector_kernels.h"
#include "worker/model/graph.h"

namespace lockstep::cudnn {

/// How activations and filters are stored in a precision: "fp32", "tf32" or "bf16".
cuda::Format storage_format(const std::string& precision);

/// The memory of y = x * w, or of the gradients in their places.
struct Operands {
  void* x;
  void* w;
  void* y;
};

/// One pass of a convolution or a linear layer. Equal ones share a plan.
struct Convolution {
  enum class Pass {
    forward,          ///< writes y
    data_gradient,    ///< writes x
    filter_gradient,  ///< writes w
  };

  Convolution(const Graph& graph, const Node& node, int samples, std::string arithmetic, Pass which);

  /// "forward 32x56x56x64 * 256x1x1 stride 1 pad 0x0 tf32".
  [[nodiscard]] std::string name() const;

  [[nodiscard]] std::size_t x_bytes() const { return bytes_of(batch * input.size()); }
  [[nodiscard]] std::size_t y_bytes() const { return bytes_of(batch * output.size()); }
  [[nodiscard]] std::size_t w_bytes() const { return bytes_of(filter().size() * output.channels); }
  [[nodiscard]] Shape filter() const { return {window.height, window.width, input.channels}; }
  /// No plan that needs more is chosen, so memory can be checked before any is known.
  [[nodiscard]] std::size_t workspace_limit() const;

  Shape input;
  Shape output;
  Window window;
  int batch;
  std::string precision;
  Pass pass;

 private:
  [[nodiscard]] std::size_t bytes_of(std::size_t count) const {
    return count * element_bytes(storage_format(precision));
  }
};

/// Those that a step runs, each once.
std::vector<Convolution> distinct_convolutions(const Graph& graph, int batch, const std::string& precision);

}  // namespace lockstep::cudnn
