#pragma once

#include <cuda_runtime_api.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tests/gpu/standin/memory.h"
#include "tests/gpu/standin/standin.h"

namespace lockstep::standin {

struct Queue;

/// Reached when the queue has done that many operations. Without a queue, it always is.
struct Point {
  std::shared_ptr<Queue> queue;
  std::uint64_t position = 0;

  [[nodiscard]] bool is_reached() const;
};

struct Operation {
  /// False if it cannot end yet, and is to be tried again.
  std::function<bool()> attempt = [] { return true; };
  Point after;
  bool on_host = false;
};

/// What a cudaStream_t points to.
struct Queue : std::enable_shared_from_this<Queue> {
  int gpu = 0;
  int priority = 0;
  std::deque<Operation> waiting;
  std::uint64_t done = 0;
  std::uint64_t demanded = 0;
  std::optional<std::vector<Operation>> captured;

  Point end() { return {shared_from_this(), done + waiting.size()}; }
};

/// All the GPUs, and the one thread that does their work. The calls that it stands in for have no context argument, so
/// there is one for the process. Hold a Call to use it.
class Machine {
 public:
  Machine() = default;
  ~Machine();

  cudaStream_t create_stream(int priority);
  void destroy_stream(cudaStream_t stream);
  /// The stream must be the current GPU's. While it is being captured, the operation only joins its graph.
  cudaError_t push(cudaStream_t stream, Operation operation);
  /// For a kernel.
  cudaError_t launch(cudaStream_t stream, std::function<void()> work);
  /// Has the work up to there done, soon.
  void demand(const Point& point);
  void wait_for(const Point& point, std::unique_lock<std::mutex>& lock);
  /// As cudaFree() does.
  void drain(int gpu, std::unique_lock<std::mutex>& lock);

  Setup setup;
  Counts counts;
  Memory memory;
  bool network_is_broken = false;
  /// By GPU. After one, its work is dropped and every call for it fails.
  std::map<int, cudaError_t> faults;

 private:
  friend class Call;

  void run();
  std::vector<Queue*> runnable_queues();
  bool advance(Queue& queue, std::unique_lock<std::mutex>& lock);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::shared_ptr<Queue>> queues_;
  bool closing_ = false;
  std::jthread thread_{[this] { run(); }};
};

/// One call of the API. It ends the process if it comes from a host function, where CUDA may deadlock.
class Call {
 public:
  Call();
  Machine* operator->() const { return &machine_; }

 private:
  Machine& machine_;

 public:
  std::unique_lock<std::mutex> lock;
};

/// What CUDA keeps for each thread.
struct ThreadState {
  int gpu = 0;
  bool is_capturing = false;
  bool in_host_function = false;
};
ThreadState& this_thread();

inline Queue& queue_of(cudaStream_t stream) { return *reinterpret_cast<Queue*>(stream); }

}  // namespace lockstep::standin
