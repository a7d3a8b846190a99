#pragma once

#include "worker/engine/engine.h"

namespace lockstep::cudnn {

/// Times cuDNN's likeliest plans for each convolution, and names the fastest.
KernelPlans time_plans(const Graph& graph, Device& device, int batch, const std::string& precision, Deadline deadline);

}  // namespace lockstep::cudnn
