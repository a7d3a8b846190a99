#pragma once

#include "common/device/cuda/runtime.h"

namespace lockstep::cuda {

/// Launches that were captured once as a CUDA graph, and are then queued with a single call.
class Recording {
 public:
  /// Captures, without running it, what `launches` queues on `stream`. Other threads may go on using CUDA meanwhile.
  Recording(cudaStream_t stream, const std::function<void(cudaStream_t)>& launches);

  /// On any stream of the same GPU, and with that stream's priority.
  void replay(cudaStream_t stream) const;

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

}  // namespace lockstep::cuda
