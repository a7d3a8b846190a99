#include "common/device/timeline.h"

#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace lockstep {
namespace {

/// Between a start and a stop. It bounds memory, and a GPU's events, however small the segments are.
constexpr std::size_t kMostTimed = 16384;

/// Whether its streams work at once, on the calling thread. The clock then times them, for much less than events cost.
bool works_inline(Device& device) {
  if (!device.shares_host_memory()) return false;
  std::thread::id worker;
  device.make_stream()->enqueue([&] { worker = std::this_thread::get_id(); });  // the stream's end waits for it
  return worker == std::this_thread::get_id();
}

}  // namespace

struct Timeline::Log {
  /// Work on a stream, which may not have run yet.
  struct Queued {
    Work work;
    std::unique_ptr<Event> before;
    std::unique_ptr<Event> after;
  };

  std::mutex mutex;
  Device* device = nullptr;
  bool is_inline = false;
  std::vector<Span> spans;
  std::vector<Queued> queued;
  std::vector<std::unique_ptr<Event>> spare_events;
  std::size_t timed = 0;
  std::optional<TimePoint> full_since;

  std::unique_ptr<Event> take_event() {
    if (spare_events.empty()) return device->make_event();
    std::unique_ptr<Event> event = std::move(spare_events.back());
    spare_events.pop_back();
    return event;
  }
};

Timeline::Timeline() : log_(std::make_unique<Log>()) {}
Timeline::~Timeline() = default;

void Timeline::start(Device& device) {
  const std::lock_guard lock(log_->mutex);
  if (std::exchange(log_->device, &device) != &device) log_->is_inline = works_inline(device);
  log_->spans.clear();
  log_->queued.clear();
  log_->timed = 0;
  log_->full_since.reset();
  running_ = true;
}

std::vector<Timeline::Span> Timeline::stop(Deadline deadline) {
  std::unique_lock lock(log_->mutex);
  running_ = false;
  std::vector<Span> spans = log_->spans;  // a copy, so that the next step need not grow its own
  std::vector<Log::Queued> queued = std::exchange(log_->queued, {});
  if (log_->full_since) spans.push_back({{"trace", "too much work to record"}, *log_->full_since, Clock::now()});
  lock.unlock();

  for (const Log::Queued& entry : queued) {
    spans.push_back({entry.work, entry.before->wait(deadline), entry.after->wait(deadline)});
  }
  lock.lock();
  for (Log::Queued& entry : queued) {
    log_->spare_events.push_back(std::move(entry.before));
    log_->spare_events.push_back(std::move(entry.after));
  }
  return spans;
}

void Timeline::add(const Span& span) {
  if (!is_running()) return;
  const std::lock_guard lock(log_->mutex);
  log_->spans.push_back(span);
}

void Timeline::time(const Work& work, Stream* stream, const std::function<void()>& task) {
  std::unique_lock lock(log_->mutex);
  if (!running_ || ++log_->timed > kMostTimed) {
    if (running_ && !log_->full_since) log_->full_since = Clock::now();
    lock.unlock();
    task();
    return;
  }
  if (stream == nullptr || log_->is_inline) {
    lock.unlock();
    const TimePoint start = Clock::now();
    task();
    add({work, start, Clock::now()});
    return;
  }
  Log::Queued entry{work, log_->take_event(), log_->take_event()};
  lock.unlock();
  stream->record(*entry.before);
  task();
  stream->record(*entry.after);
  lock.lock();
  log_->queued.push_back(std::move(entry));
}

}  // namespace lockstep
