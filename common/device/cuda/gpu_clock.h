#pragma once

#include <mutex>

#include "common/device/cuda/runtime.h"

namespace lockstep::cuda {

/// An event that the GPU reached at a known time of the host's clock.
struct TimeMark {
  OwnedEvent event;
  TimePoint at;

  /// When the GPU reached a later event.
  [[nodiscard]] TimePoint time_of(cudaEvent_t later) const;
};

/// Ties the current GPU's clock to the host's. CUDA gives only the time between two events, as a float, and the two
/// clocks drift apart, so the mark is renewed every second.
class GpuClock {
 public:
  GpuClock();

  std::shared_ptr<const TimeMark> recent_mark();

 private:
  /// Keeps the old mark unless the GPU answers within `patience`, which bounds the error of the new one.
  bool renew(Seconds patience);

  OwnedStream idle_stream_ = create_stream(Priority::high);
  std::mutex mutex_;
  std::shared_ptr<const TimeMark> mark_;
  Deadline renewal_due_;
};

}  // namespace lockstep::cuda
