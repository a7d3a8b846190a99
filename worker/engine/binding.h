#pragma once

#include "proto/experiment.pb.h"
#include "worker/engine/engine.h"

namespace lockstep {

/// With the threads, precision and kernels that an experiment chose.
inline Binding binding_of(const proto::Compute& compute, const Graph& graph, Device& device, int batch,
                          std::span<float> weights, std::span<float> gradients, std::span<float> statistics) {
  return {.graph = graph,
          .device = device,
          .batch = batch,
          .threads = static_cast<int>(compute.threads()),
          .precision = compute.precision(),
          .weights = weights,
          .gradients = gradients,
          .statistics = statistics,
          .plans = {compute.plans().begin(), compute.plans().end()},
          .cuda_graphs = compute.cuda_graphs()};
}

}  // namespace lockstep
