#include "common/device/timeline.h"

#include <thread>

#include "common/device/host_device.h"
#include "tests/support/catch.h"

namespace lockstep::test {

TEST_CASE("a timeline times work when its stream does it, and only while it is running") {
  const auto device = GENERATE(true, false) ? make_host_device() : make_delayed_device(1, true);
  const auto stream = device->make_stream();
  Timeline timeline;
  TimePoint done_at;
  const auto work = [&] {
    stream->enqueue([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
      done_at = Clock::now();
    });
  };
  timed(&timeline, {"sums", "before"}, stream.get(), work);
  timeline.start(*device);
  timed(&timeline, {"sums", "during"}, stream.get(), work);
  const std::vector<Timeline::Span> spans = timeline.stop(deadline_in(Seconds(60)));
  REQUIRE(spans.size() == 1);
  CHECK(std::string(spans[0].work.name) == "during");
  CHECK(seconds_between(spans[0].start, done_at) >= 0.005);
  CHECK(seconds_between(done_at, spans[0].end) >= 0);
}

TEST_CASE("a timeline that is full says so, and the work is still done") {
  const auto device = make_host_device();
  Timeline timeline;
  timeline.start(*device);
  int done = 0;
  for (int i = 0; i < 50'000; ++i) timed(&timeline, {"sums", "sum"}, nullptr, [&] { ++done; });
  const std::vector<Timeline::Span> spans = timeline.stop(deadline_in(Seconds(60)));
  CHECK(done == 50'000);
  CHECK(spans.size() < 20'000);
  CHECK(std::string(spans.back().work.name) == "too much work to record");
}

}  // namespace lockstep::test
