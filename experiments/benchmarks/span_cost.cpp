// What recording one span of --trace costs on the processor, with its share of collecting them after the step.
#include <cstdio>

#include "common/device/host_device.h"
#include "common/device/timeline.h"

int main() {
  constexpr int kSpansInStep = 500;
  constexpr int kSteps = 20;
  const auto device = lockstep::make_host_device();
  const auto stream = device->make_stream();
  for (const bool traced : {false, true}) {
    lockstep::Timeline timeline;
    std::vector<std::vector<lockstep::Timeline::Span>> kept;
    for (int step = 0; step < kSteps; ++step) {
      const lockstep::TimePoint start = lockstep::Clock::now();
      if (traced) timeline.start(*device);
      for (int span = 0; span < kSpansInStep; ++span) lockstep::timed(&timeline, {"sums", "sum"}, stream.get(), [] {});
      if (traced) kept.push_back(timeline.stop(lockstep::Deadline::max()));
      const double each_ns = 1e9 * lockstep::seconds_between(start, lockstep::Clock::now()) / kSpansInStep;
      if (step > 0 && step + 1 < kSteps) continue;
      std::printf("%s, step %d: %.0f ns a span\n", traced ? "traced" : "untraced", step, each_ns);
    }
  }
}
