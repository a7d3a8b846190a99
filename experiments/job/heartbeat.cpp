#include "experiments/job/heartbeat.h"

#include "common/base/error.h"
#include "experiments/job/control.h"

namespace lockstep {
namespace {

/// Longer than the launcher waits for a rank to leave, even from a GPU, or a hung abort would pass for a clean one.
constexpr Seconds kGrace{12};

}  // namespace

Heartbeat::Heartbeat(Channel channel, Seconds timeout, std::function<void()> last_resort)
    : channel_(std::move(channel)), timeout_(timeout), last_resort_(std::move(last_resort)) {
  set_position({});
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Heartbeat::set_position(const proto::Position& position) {
  const std::lock_guard lock(position_mutex_);
  *beat_.mutable_position() = position;
}

void Heartbeat::on_abort(std::function<void()> interrupt) {
  const std::lock_guard lock(abort_mutex_);
  interrupt_ = std::move(interrupt);
  if (aborted_ && interrupt_) interrupt_();
}

bool Heartbeat::aborted() {
  const std::lock_guard lock(abort_mutex_);
  return aborted_;
}

void Heartbeat::beat_until_aborted(const std::stop_token& stop) {
  const std::stop_callback wake(stop, [this] { doorbell_.ring(); });
  TimePoint answered_at = Clock::now();
  while (!stop.stop_requested() && Clock::now() - answered_at < patience(timeout_)) {
    std::unique_lock lock(position_mutex_);
    const std::string beat = beat_.SerializeAsString();
    lock.unlock();
    channel_.send(beat, deadline_in(patience(timeout_)));

    const Deadline next = deadline_in(heartbeat_interval(timeout_));
    std::array watched{pollfd{channel_.socket().get(), POLLIN, 0}, pollfd{doorbell_.fd(), POLLIN, 0}};
    while (!stop.stop_requested() && wait_for_any(watched, next)) {
      const auto bytes = channel_.try_receive(kLongestControlMessage);
      proto::ToRank message;
      if (bytes && (!message.ParseFromString(*bytes) || !message.alive())) return;
      answered_at = Clock::now();
    }
  }
}

void Heartbeat::run(const std::stop_token& stop) {
  try {
    beat_until_aborted(stop);
  } catch (const RunError&) {  // NOLINT(bugprone-empty-catch): a director that has gone is an abort
  }
  if (stop.stop_requested()) return;
  // On yet another thread, since a backend's abort may never return.
  undertaker_ = std::jthread([this](const std::stop_token& reprieve) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, reprieve, kGrace, [] { return false; });
    if (!reprieve.stop_requested()) last_resort_();
  });
  const std::lock_guard lock(abort_mutex_);
  aborted_ = true;
  if (interrupt_) interrupt_();
}

}  // namespace lockstep
