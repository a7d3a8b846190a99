#include "common/device/cuda/gpu_clock.h"

#include <thread>

#include "common/base/error.h"

namespace lockstep::cuda {
namespace {

constexpr Seconds kRenewalPeriod{1};
/// An idle stream answers in about a tenth of this.
constexpr Seconds kUsualPatience{100e-6};
constexpr Seconds kMostPatience{10};

}  // namespace

TimePoint TimeMark::time_of(cudaEvent_t later) const {
  return at + std::chrono::duration_cast<Clock::duration>(time_between(event.get(), later));
}

GpuClock::GpuClock() {
  for (Seconds patience = kUsualPatience; !renew(patience); patience *= 2) {
    if (patience > kMostPatience) throw RunError("the GPU does not answer");
  }
}

std::shared_ptr<const TimeMark> GpuClock::recent_mark() {
  const std::lock_guard lock(mutex_);
  if (Clock::now() > renewal_due_) renew(kUsualPatience);
  return mark_;
}

bool GpuClock::renew(Seconds patience) {
  renewal_due_ = deadline_in(kRenewalPeriod);
  OwnedEvent event = create_event(cudaEventDefault);
  const TimePoint before = Clock::now();
  check(cudaEventRecord(event.get(), idle_stream_.get()), "record an event");
  while (true) {
    const bool reached = is_done(cudaEventQuery(event.get()));
    const Clock::duration waited = Clock::now() - before;
    if (waited > patience) return false;
    if (reached) {
      mark_ = std::make_shared<TimeMark>(std::move(event), before + waited / 2);
      return true;
    }
    std::this_thread::yield();  // a sleep would outlast the usual patience
  }
}

}  // namespace lockstep::cuda
