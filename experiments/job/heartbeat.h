#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/transport/channel.h"
#include "proto/control.pb.h"

namespace lockstep {

/// Tells the director where this rank is, from its own thread and on its own connection, so that a long step is not
/// taken for death. It also learns when the job is aborted, or the director has gone or fallen silent.
class Heartbeat {
 public:
  /// If this object still exists a grace time after an abort, `last_resort` is called. It should end the process.
  Heartbeat(Channel channel, Seconds timeout, std::function<void()> last_resort);

  void set_position(const proto::Position& position);
  /// What an abort must interrupt, or null. It is called at once if one has already come.
  void on_abort(std::function<void()> interrupt);
  [[nodiscard]] bool aborted();

 private:
  void beat_until_aborted(const std::stop_token& stop);
  void run(const std::stop_token& stop);

  Channel channel_;
  Seconds timeout_;
  std::function<void()> last_resort_;
  Doorbell doorbell_;

  std::mutex position_mutex_;
  proto::FromRank beat_;

  std::mutex abort_mutex_;
  bool aborted_ = false;
  std::function<void()> interrupt_;

  std::jthread undertaker_;
  std::jthread thread_;
};

}  // namespace lockstep
