#include <atomic>
#include <cstring>
#include <deque>
#include <exception>
#include <thread>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/device/host_device.h"
#include "common/device/host_stream.h"

namespace lockstep {
namespace {

class DelayedStream final : public HostStream {
 public:
  explicit DelayedStream(Random delays) : delays_(delays) {}
  ~DelayedStream() override {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }

  void enqueue(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    ++unfinished_;
    changed_.notify_all();
  }

  void synchronize(Deadline deadline) override {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, deadline, [&] { return unfinished_ == 0; })) {
      throw RunError("timed out waiting for the device");
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  void run() {
    std::unique_lock lock(mutex_);
    for (std::uint64_t turn = 0;; ++turn) {
      changed_.wait(lock, [&] { return closing_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      const std::exception_ptr failure = run_late(std::exchange(task, nullptr), turn);
      lock.lock();
      if (!failure_) failure_ = failure;
      --unfinished_;
      changed_.notify_all();
    }
  }

  std::exception_ptr run_late(const std::function<void()>& task, std::uint64_t turn) {
    // Now and then a long pause finds more races than a short one every time.
    if (delays_.below(turn, 4) == 0) std::this_thread::sleep_for(std::chrono::microseconds(delays_.below(~turn, 400)));
    try {
      task();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  Random delays_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  std::size_t unfinished_ = 0;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::jthread thread_{[this] { run(); }};
};

class DelayedDevice final : public Device {
 public:
  DelayedDevice(std::uint64_t seed, bool shares_host_memory) : delays_(seed), shares_host_memory_(shares_host_memory) {}

  [[nodiscard]] std::string name() const override { return "delayed cpu"; }
  [[nodiscard]] bool shares_host_memory() const override { return shares_host_memory_; }
  std::unique_ptr<Stream> make_stream() override { return std::make_unique<DelayedStream>(delays_.fork(streams_++)); }
  std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(); }

  Bytes allocate_bytes(std::size_t bytes, MemoryKind /*kind*/) override {
    Bytes memory = allocate_host(bytes);
    if (bytes > 0) std::memset(memory.data(), 0xff, bytes);  // NaN
    return memory;
  }

 private:
  Random delays_;
  bool shares_host_memory_;
  std::atomic<std::uint64_t> streams_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_delayed_device(std::uint64_t seed, bool shares_host_memory) {
  return std::make_unique<DelayedDevice>(seed, shares_host_memory);
}

}  // namespace lockstep
