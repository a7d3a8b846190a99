#pragma once

#include <vector>

#include "common/base/time.h"

namespace lockstep {

/// At the time `at` on this host's clock, that was ahead of the director's by `offset`, give or take `error`.
struct ClockReading {
  TimePoint at;
  Seconds offset{0};
  Seconds error{0};
};

/// How far this host's clock is ahead of the director's, from readings over a trial. While one constant offset fits
/// them all, that is taken, so that their noise never stretches a step. Otherwise the clocks drift, and the offset runs
/// straight from each reading to the next. Without readings it is zero.
class ClockOffset {
 public:
  /// In the order of time.
  void add(const ClockReading& reading);

  [[nodiscard]] Seconds at(TimePoint time) const;
  /// How far off that may be, if the drift between two readings is even.
  [[nodiscard]] Seconds error() const;
  [[nodiscard]] TimePoint last_read_at() const { return readings_.empty() ? TimePoint() : readings_.back().at; }

 private:
  [[nodiscard]] bool drifts() const { return least_ > most_; }

  std::vector<ClockReading> readings_;
  // The constant offsets that fit every reading.
  Seconds least_{0};
  Seconds most_{0};
};

}  // namespace lockstep
