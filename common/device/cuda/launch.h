#pragma once

// For .cu files. A kernel is a functor with no atomics and no warp intrinsics, so the same source runs on a GPU when
// nvcc compiles it, and on the tests' stand-in when the host's compiler does.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cstddef>

#include "common/device/cuda/runtime.h"

#ifdef __CUDACC__
#define LOCKSTEP_KERNEL __host__ __device__ __forceinline__
#else
#define LOCKSTEP_KERNEL inline
#endif

#ifdef __CUDA_ARCH__
#define LOCKSTEP_UNROLL _Pragma("unroll")
#else
#define LOCKSTEP_UNROLL
#endif

namespace lockstep::cuda {

inline constexpr unsigned kBlockThreads = 256;

struct Thread {
  unsigned block;
  unsigned index;  ///< within the block
};

template <class Integer>
LOCKSTEP_KERNEL constexpr Integer divide_up(Integer count, unsigned by) {
  return (count + by - 1) / by;
}

/// A kernel's threads go through `kPhases` calls of `kernel(phase, thread, shared)`, with a barrier between them. Only
/// the block's `Shared` lasts from one phase to the next. This is the base of kernels that need neither.
struct SinglePhase {
  static constexpr int kPhases = 1;
  struct Shared {};
};

/// The host form of a launch. Only the stand-in defines this.
void run_on_host(cudaStream_t stream, unsigned blocks, int phases, std::size_t shared_bytes,
                 std::function<void(int phase, Thread thread, void* shared)> kernel);

#ifdef __CUDACC__
// Four resident blocks keep enough loads in flight to fill the memory bus.
template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, 4) run_on_gpu(const Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  LOCKSTEP_UNROLL
  for (int phase = 0; phase < Kernel::kPhases; ++phase) {
    if (phase > 0) __syncthreads();
    kernel(phase, Thread{blockIdx.x, threadIdx.x}, shared);
  }
}
#endif

template <class Kernel>
void launch(cudaStream_t stream, unsigned blocks, Kernel kernel) {
  if (blocks == 0) return;
#ifdef __CUDACC__
  void* arguments[] = {&kernel};
  check(cudaLaunchKernel(run_on_gpu<Kernel>, blocks, kBlockThreads, arguments, 0, stream), "launch a kernel");
#else
  using Shared = typename Kernel::Shared;
  run_on_host(stream, blocks, Kernel::kPhases, sizeof(Shared), [kernel](int phase, Thread thread, void* shared) {
    kernel(phase, thread, *static_cast<Shared*>(shared));
  });
#endif
}

template <class Body>
struct Each : SinglePhase {
  unsigned count;
  Body body;

  LOCKSTEP_KERNEL void operator()(int /*phase*/, Thread thread, Shared& /*shared*/) const {
    const unsigned i = thread.block * kBlockThreads + thread.index;
    if (i < count) body(i);
  }
};

/// Calls `body(i)` for each i below `count`, in a thread of its own.
template <class Body>
void launch_each(cudaStream_t stream, unsigned count, const Body& body) {
  launch(stream, divide_up(count, kBlockThreads), Each<Body>{{}, count, body});
}

}  // namespace lockstep::cuda
