#include "common/device/cuda/runtime.h"

#include <thread>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep::cuda {

void check(cudaError_t status, const char* action) {
  if (status != cudaSuccess) throw RunError(fmt::format("CUDA could not {}: {}", action, cudaGetErrorString(status)));
}

bool is_done(cudaError_t status) {
  if (status == cudaErrorNotReady) return false;
  check(status, "finish its work");
  return true;
}

bool poll_until(Deadline deadline, const std::function<bool()>& done, Seconds longest_sleep) {
  constexpr Seconds kShortestSleep{5e-6};
  constexpr double kShareOfWait = 1.0 / 16;
  const TimePoint start = Clock::now();
  while (!done()) {
    const TimePoint now = Clock::now();
    if (now >= deadline) return false;
    std::this_thread::sleep_for(std::clamp(kShareOfWait * Seconds(now - start), kShortestSleep, longest_sleep));
  }
  return true;
}

void select_gpu(int ordinal) { check(cudaSetDevice(ordinal), "open the GPU"); }

OwnedEvent create_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "create an event");
  return OwnedEvent(event);
}

OwnedStream create_stream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  check(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "list stream priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, priority == Priority::high ? highest : lowest),
        "create a stream");
  return OwnedStream(stream);
}

Seconds time_between(cudaEvent_t earlier, cudaEvent_t later) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, earlier, later), "read an event's time");
  return Seconds(milliseconds / 1e3);
}

}  // namespace lockstep::cuda
