#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "common/device/cuda/runtime.h"

namespace lockstep::cuda {

/// Runs host tasks as one stream reaches them, without holding it up. Each task has an event, and a thread watches the
/// oldest. CUDA's host functions would do, but it may run all of a process's one at a time, and none after a fault.
class Notices {
 public:
  explicit Notices(int ordinal);

  /// With the stream's GPU current. The task must not throw. It runs even if the GPU fails, so that whoever waits for
  /// it wakes, and meets the error in their next call.
  void post(cudaStream_t stream, std::function<void()> task);
  /// Whether every task has run, and has let go of what it held.
  [[nodiscard]] bool are_delivered() const;

 private:
  struct Notice {
    OwnedEvent due;
    std::function<void()> task;
  };

  OwnedEvent take_event();
  void watch(int ordinal, const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<Notice> outstanding_;
  std::vector<OwnedEvent> spare_events_;
  std::jthread watcher_;
};

}  // namespace lockstep::cuda
