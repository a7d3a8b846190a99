#include "tests/gpu/standin/machine.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "common/base/random.h"

namespace lockstep::standin {
namespace {

Machine& the_machine() {
  static Machine machine;
  return machine;
}

}  // namespace

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

bool Point::is_reached() const { return !queue || queue->done >= position; }

Call::Call() : machine_(the_machine()), lock(machine_.mutex_) {
  if (!this_thread().in_host_function) return;
  std::fputs("stand-in: a host function called CUDA\n", stderr);
  std::abort();
}

Machine::~Machine() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

cudaStream_t Machine::create_stream(int priority) {
  Queue& queue = *queues_.emplace_back(std::make_shared<Queue>());
  queue.gpu = this_thread().gpu;
  queue.priority = priority;
  return reinterpret_cast<cudaStream_t>(&queue);
}

void Machine::destroy_stream(cudaStream_t stream) {
  Queue& queue = queue_of(stream);
  if (queue.waiting.empty()) std::erase(queues_, queue.shared_from_this());
}

cudaError_t Machine::push(cudaStream_t stream, Operation operation) {
  if (stream == nullptr || queue_of(stream).gpu != this_thread().gpu) return cudaErrorInvalidResourceHandle;
  Queue& queue = queue_of(stream);
  if (faults[queue.gpu] != cudaSuccess) return faults[queue.gpu];
  if (queue.captured) {
    queue.captured->push_back(std::move(operation));
    return cudaSuccess;
  }
  queue.waiting.push_back(std::move(operation));
  if (queue.waiting.back().on_host) demand(queue.end());  // someone may be waiting for it where we cannot see
  return cudaSuccess;
}

cudaError_t Machine::launch(cudaStream_t stream, std::function<void()> work) {
  if (!this_thread().is_capturing) ++counts.launches;
  return push(stream, {[work = std::move(work)] { return work(), true; }});
}

void Machine::demand(const Point& point) {
  if (point.is_reached() || point.position <= point.queue->demanded) return;
  Queue& queue = *point.queue;
  const std::uint64_t first = std::max(queue.done, std::exchange(queue.demanded, point.position));
  for (std::uint64_t i = first; i < point.position; ++i) demand(queue.waiting[i - queue.done].after);
  changed_.notify_all();
}

void Machine::wait_for(const Point& point, std::unique_lock<std::mutex>& lock) {
  demand(point);
  changed_.wait(lock, [&] { return point.is_reached(); });
}

void Machine::drain(int gpu, std::unique_lock<std::mutex>& lock) {
  std::vector<Point> ends;
  for (const auto& queue : queues_) {
    if (queue->gpu == gpu) demand(ends.emplace_back(queue->end()));
  }
  for (const Point& end : ends) wait_for(end, lock);
}

void Machine::run() {
  std::unique_lock lock(mutex_);
  const auto is_wanted = [](const auto& queue) { return queue->done < queue->demanded; };
  for (std::uint64_t turn = 0; !closing_; ++turn) {
    const bool is_idle = std::ranges::none_of(queues_, is_wanted);
    std::vector<Queue*> candidates = is_idle ? std::vector<Queue*>() : runnable_queues();
    if (setup.seed != 0) Random(setup.seed).fork(turn).shuffle(candidates);
    if (std::ranges::any_of(candidates, [&](Queue* queue) { return advance(*queue, lock); })) continue;
    memory.expose(kHost);
    if (is_idle) {
      changed_.wait(lock);
    } else {
      changed_.wait_for(lock, std::chrono::milliseconds(1));  // for an all-reduce's peers
    }
  }
}

std::vector<Queue*> Machine::runnable_queues() {
  std::vector<Queue*> runnable;
  for (const auto& queue : queues_) {
    if (queue->waiting.empty() || !queue->waiting.front().after.is_reached()) continue;
    if (queue->done < queue->demanded || setup.seed != 0) runnable.push_back(queue.get());
  }
  return runnable;
}

bool Machine::advance(Queue& queue, std::unique_lock<std::mutex>& lock) {
  const Operation& operation = queue.waiting.front();  // a deque keeps it in place while others are pushed
  const bool is_dropped = faults[queue.gpu] != cudaSuccess;
  if (!is_dropped && operation.on_host) {
    memory.expose(kHost);
    lock.unlock();
    this_thread().in_host_function = true;
    operation.attempt();
    this_thread().in_host_function = false;
    lock.lock();
  } else if (!is_dropped) {
    memory.expose(queue.gpu);
    if (!operation.attempt()) return false;
    if (memory.is_overrun()) faults[queue.gpu] = cudaErrorIllegalAddress;
  }
  queue.waiting.pop_front();
  ++queue.done;
  changed_.notify_all();
  return true;
}

void reset(const Setup& setup) {
  const Call call;
  call->setup = setup;
  call->counts = {};
  call->network_is_broken = false;
  call->faults.clear();
}

Counts counts() { return Call()->counts; }

void break_network() { Call()->network_is_broken = true; }

}  // namespace lockstep::standin
