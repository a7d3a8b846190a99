#include "experiments/job/clock_offset.h"

namespace lockstep {

void ClockOffset::add(const ClockReading& reading) {
  const Seconds least = reading.offset - reading.error;
  const Seconds most = reading.offset + reading.error;
  least_ = readings_.empty() ? least : std::max(least_, least);
  most_ = readings_.empty() ? most : std::min(most_, most);
  readings_.push_back(reading);
}

Seconds ClockOffset::at(TimePoint time) const {
  if (!drifts()) return (least_ + most_) / 2;
  const auto next = std::ranges::upper_bound(readings_, time, {}, &ClockReading::at);
  if (next == readings_.begin()) return next->offset;
  const ClockReading& last = *(next - 1);
  if (next == readings_.end()) return last.offset;
  return last.offset + (next->offset - last.offset) * (Seconds(time - last.at) / Seconds(next->at - last.at));
}

Seconds ClockOffset::error() const {
  return drifts() ? std::ranges::max(readings_, {}, &ClockReading::error).error : (most_ - least_) / 2;
}

}  // namespace lockstep
