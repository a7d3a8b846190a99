#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <type_traits>

#include "common/base/time.h"

namespace lockstep::cuda {

/// Throws a RunError: "CUDA could not `action`: the cause".
void check(cudaError_t status, const char* action);

/// The answer of cudaStreamQuery() or cudaEventQuery(). Throws if the work failed.
bool is_done(cudaError_t status);

/// Asks until the answer is yes or the deadline has passed. CUDA's and NCCL's own waits have no deadline, and spin;
/// this one sleeps, for a small share of the time that it has waited so far.
[[nodiscard]] bool poll_until(Deadline deadline, const std::function<bool()>& done,
                              Seconds longest_sleep = Seconds(1e-3));

template <auto destroy>
struct Destroyer {
  template <class Object>
  void operator()(Object* handle) const {
    destroy(handle);
  }
};

/// A C library's handle, with the function that frees it.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

using OwnedEvent = Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

/// CUDA keeps a current GPU for each thread, and any thread may call us: everything starts with this.
void select_gpu(int ordinal);

/// Of a stream's kernels, when several wait for room on the GPU. Copies have none.
enum class Priority { low, high };

// On the current GPU.
OwnedEvent create_event(unsigned flags);
/// Independent of the default stream.
OwnedStream create_stream(Priority priority);

/// Both events have been reached, on one GPU.
Seconds time_between(cudaEvent_t earlier, cudaEvent_t later);

}  // namespace lockstep::cuda
