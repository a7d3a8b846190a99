#pragma once

#include "worker/engine/cudnn/convolution.h"
#include "worker/engine/cudnn/descriptor.h"

namespace lockstep::cudnn {

/// What plans assume of their operands' addresses. Tensor cores need it.
inline constexpr std::size_t kOperandAlignment = 16;

/// One of cuDNN's ways to run a convolution.
struct Plan {
  /// The engine and its knobs, as in "engine 28 k2=3 k14=1". It means the same for one version of cuDNN and one GPU.
  std::string name;
  std::size_t workspace_bytes;
  Descriptor descriptor;
};

/// Up to `most` plans that are deterministic and keep to the precision, in the order that cuDNN expects to be best.
/// Throws an InputError if there is none.
std::vector<Plan> find_plans(cudnnHandle_t handle, const Convolution& convolution, std::size_t most);

/// The plan of that name among them. Throws a RunError if there is none.
Plan find_plan(cudnnHandle_t handle, const Convolution& convolution, const std::string& name);

/// A plan with its memory.
class BoundPlan {
 public:
  BoundPlan(cudnnHandle_t handle, const Plan& plan, const Operands& operands, void* workspace);

  void operator()(cudaStream_t stream) const;

 private:
  cudnnHandle_t handle_;
  Descriptor plan_;
  Descriptor addresses_{CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR};
};

}  // namespace lockstep::cudnn
