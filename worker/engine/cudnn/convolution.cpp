#include "worker/engine/cudnn/convolution.h"

#include <array>
#include <set>

#include <fmt/core.h>

#include "common/base/units.h"

namespace lockstep::cudnn {

cuda::Format storage_format(const std::string& precision) {
  return precision == "bf16" ? cuda::Format::bf16 : cuda::Format::fp32;
}

Convolution::Convolution(const Graph& graph, const Node& node, int samples, std::string arithmetic, Pass which)
    : input(graph.input_shape(node)),
      output(node.shape),
      window(node.window),
      batch(samples),
      precision(std::move(arithmetic)),
      pass(which) {
  if (node.operation != Operation::linear) return;
  // The same memory as one pixel. With a window, the data gradient would mostly multiply by padding.
  input = {1, 1, static_cast<int>(input.size())};
  window = {};
}

std::string Convolution::name() const {
  constexpr std::array kPasses{"forward", "data gradient", "filter gradient"};
  return fmt::format("{} {}x{}x{}x{} * {}x{}x{} stride {} pad {}x{} {}", kPasses[static_cast<int>(pass)], batch,
                     input.height, input.width, input.channels, output.channels, window.height, window.width,
                     window.stride, window.pad_height, window.pad_width, precision);
}

// Room to transpose or pad every operand, and for partial sums.
std::size_t Convolution::workspace_limit() const { return 512 * kMiB + 2 * (x_bytes() + w_bytes() + y_bytes()); }

std::vector<Convolution> distinct_convolutions(const Graph& graph, int batch, const std::string& precision) {
  using enum Convolution::Pass;
  std::vector<Convolution> distinct;
  std::set<std::string> names;
  for (const Node& node : graph.nodes) {
    if (!node.has_filters()) continue;
    for (const auto pass : {forward, data_gradient, filter_gradient}) {
      if (pass == data_gradient && node.inputs.front() == 0) continue;
      const Convolution convolution(graph, node, batch, precision, pass);
      if (names.insert(convolution.name()).second) distinct.push_back(convolution);
    }
  }
  return distinct;
}

}  // namespace lockstep::cudnn
