#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "common/device/device.h"

namespace lockstep {

/// What a rank does and when, for --trace. Any thread may report to it. While it is stopped, that costs one load.
class Timeline {
 public:
  /// The strings must outlive the Timeline, as literals do.
  struct Work {
    std::string_view track;
    std::string_view name;
    std::size_t bytes = 0;
    int number = -1;  ///< follows the name, as in "bucket 3"
  };
  struct Span {
    Work work;
    TimePoint start;
    TimePoint end;
  };

  Timeline();
  ~Timeline();

  /// All streams that are timed must be this device's, and it must outlive the Timeline.
  void start(Device& device);
  /// What was reported since start(), once the streams have got that far.
  std::vector<Span> stop(Deadline deadline);
  [[nodiscard]] bool is_running() const { return running_.load(std::memory_order_relaxed); }

  void add(const Span& span);
  /// Calls `task`, and times the work that it queues on `stream`; without a stream, the call itself.
  void time(const Work& work, Stream* stream, const std::function<void()>& task);

 private:
  struct Log;
  std::atomic<bool> running_ = false;
  std::unique_ptr<Log> log_;
};

/// Calls `task`, through Timeline::time() if there is a timeline and it is running.
template <class Task>
void timed(Timeline* timeline, const Timeline::Work& work, Stream* stream, const Task& task) {
  if (timeline != nullptr && timeline->is_running()) {
    timeline->time(work, stream, std::cref(task));
  } else {
    task();
  }
}

}  // namespace lockstep
