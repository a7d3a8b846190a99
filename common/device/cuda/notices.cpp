#include "common/device/cuda/notices.h"

#include <sys/prctl.h>

#include <utility>

namespace lockstep::cuda {
namespace {

/// However long the wait has been, since an exchange stands still until its notice comes.
constexpr Seconds kLongestGlanceAway{25e-6};
/// Linux would add 50 µs to each sleep.
constexpr unsigned long kTimerSlackNanoseconds = 1000;

}  // namespace

Notices::Notices(int ordinal) : watcher_([this, ordinal](const std::stop_token& stop) { watch(ordinal, stop); }) {}

void Notices::post(cudaStream_t stream, std::function<void()> task) {
  OwnedEvent due = take_event();
  check(cudaEventRecord(due.get(), stream), "record an event");
  const std::lock_guard lock(mutex_);
  outstanding_.push_back({std::move(due), std::move(task)});
  posted_.notify_one();
}

bool Notices::are_delivered() const {
  const std::lock_guard lock(mutex_);
  return outstanding_.empty();
}

OwnedEvent Notices::take_event() {
  const std::lock_guard lock(mutex_);
  if (spare_events_.empty()) return create_event(cudaEventDisableTiming);
  OwnedEvent event = std::move(spare_events_.back());
  spare_events_.pop_back();
  return event;
}

void Notices::watch(int ordinal, const std::stop_token& stop) {
  cudaSetDevice(ordinal);  // or this thread would open GPU 0
  prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !outstanding_.empty(); })) {
    Notice& oldest = outstanding_.front();  // a deque keeps it in place while others are posted
    lock.unlock();
    const auto is_over = [&] { return stop.stop_requested() || cudaEventQuery(oldest.due.get()) != cudaErrorNotReady; };
    std::ignore = poll_until(Deadline::max(), is_over, kLongestGlanceAway);  // the stream's drain has the deadline
    if (stop.stop_requested()) return;
    std::exchange(oldest.task, nullptr)();
    lock.lock();
    spare_events_.push_back(std::move(oldest.due));
    outstanding_.pop_front();
  }
}

}  // namespace lockstep::cuda
