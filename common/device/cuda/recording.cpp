#include "common/device/cuda/recording.h"

namespace lockstep::cuda {

Recording::Recording(cudaStream_t stream, const std::function<void(cudaStream_t)>& launches) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin capturing a graph");
  std::exception_ptr failure;
  try {
    launches(stream);
  } catch (...) {
    failure = std::current_exception();  // the capture must end even so, or the stream is lost
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(captured);
  if (failure) std::rethrow_exception(failure);
  check(status, "capture a graph");

  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiate(&graph, captured, 0), "instantiate a graph");
  graph_.reset(graph);
  check(cudaGraphUpload(graph, stream), "upload a graph");  // or its first launch would
}

void Recording::replay(cudaStream_t stream) const { check(cudaGraphLaunch(graph_.get(), stream), "launch a graph"); }

}  // namespace lockstep::cuda
