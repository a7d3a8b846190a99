#pragma once

#include <algorithm>
#include <chrono>

namespace lockstep {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Seconds = std::chrono::duration<double>;

/// When a wait gives up.
using Deadline = TimePoint;

inline Deadline deadline_in(Seconds span) { return Clock::now() + std::chrono::duration_cast<Clock::duration>(span); }

inline double seconds_between(TimePoint from, TimePoint to) { return Seconds(to - from).count(); }

/// As poll(2) takes it: rounded up, and never negative, which would mean "for ever".
inline int milliseconds_until(Deadline deadline) {
  const long long left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return static_cast<int>(std::clamp(left, 0LL, 1LL << 30));
}

}  // namespace lockstep
