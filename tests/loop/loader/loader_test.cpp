#include "worker/data/loader.h"

#include <algorithm>
#include <atomic>
#include <functional>

#include "common/base/error.h"
#include "common/device/host_device.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

constexpr DataShape kTinyShape{2, 1000};
constexpr int kRows = 5;

/// A sample's label and pixels are its place in the run.
struct CountingData final : DataSet {
  [[nodiscard]] std::string describe() const override { return "counting"; }
  void require_batches(std::size_t /*global_batch*/, std::size_t /*steps*/) const override {}
  [[nodiscard]] std::size_t memory_bytes() const override { return 0; }
  [[nodiscard]] bool repeats_one_batch() const override { return repeats; }
  [[nodiscard]] std::size_t validation_samples() const override { return 22; }

  void fill(const BatchPosition& position, std::span<float> images, std::span<std::int32_t> labels) const override {
    for (int sample = 0; sample < position.batch; ++sample) {
      const auto place = static_cast<int>(position.step * position.global_batch() + position.row(sample));
      before_sample(place);
      labels[sample] = read_validation_sample(place, images.subspan(sample * 12, 12));
    }
  }
  std::int32_t read_validation_sample(std::size_t index, std::span<float> image) const override {
    std::ranges::fill(image, index);
    ++filled;
    return static_cast<std::int32_t>(index);
  }

  bool repeats = false;
  std::function<void(int place)> before_sample = [](int) {};
  mutable std::atomic<int> filled = 0;
};

Deadline soon() { return deadline_in(Seconds(20)); }

bool counts_from(const LoadedBatch& batch, int first) {
  for (int row = 0; row < batch.rows; ++row) {
    if (batch.labels[row] != first + row || batch.images[12 * row + 11] != static_cast<float>(first + row))
      return false;
  }
  return true;
}

bool reaches(const std::atomic<int>& count, int wanted) {
  const Deadline deadline = soon();
  while (count < wanted && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return count >= wanted;
}

}  // namespace

TEST_CASE("a loader gives a worker its rows of any step, with any number of threads") {
  const auto device = make_host_device();
  CountingData data;
  data.before_sample = [](int place) { std::this_thread::sleep_for(std::chrono::microseconds(place * 37 % 200)); };
  Loader loader(data, kTinyShape, *device, {.rank = 1, .workers = 3, .batch = kRows, .threads = GENERATE(1, 3, 20)});
  for (const int step : {7, 8, 9, 10, 11, 11, 0, 1, 3, 2, 3, 4, 5, 6}) {
    const LoadedBatch batch = loader.take(step, soon());
    CHECK((batch.rows == kRows && !batch.is_unchanged && counts_from(batch, (3 * step + 1) * kRows)));
  }
}

TEST_CASE("a loader runs two batches ahead, and no further") {
  const auto device = make_host_device();
  const CountingData data;
  Loader loader(data, kTinyShape, *device, {.batch = kRows});
  for (int step = 0; step < 4; ++step) {
    const LoadedBatch batch = loader.take(step, soon());
    CHECK(reaches(data.filled, (step + 3) * kRows));
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    CHECK(data.filled == (step + 3) * kRows);
    CHECK(counts_from(batch, step * kRows));
  }
}

TEST_CASE("a repeated batch is filled once, by the caller's thread") {
  const auto device = make_host_device();
  CountingData data;
  data.repeats = true;
  data.before_sample = [caller = std::this_thread::get_id()](int) { CHECK(std::this_thread::get_id() == caller); };
  Loader loader(data, kTinyShape, *device, {.rank = 1, .workers = 2, .batch = kRows});
  CHECK(!loader.take(4, soon()).is_unchanged);
  const LoadedBatch batch = loader.take(5, soon());
  CHECK((batch.is_unchanged && batch.rows == kRows && counts_from(batch, kRows)));
  CHECK(data.filled == kRows);
}

TEST_CASE("a loader says how many rows of a validation batch are real, each time round") {
  const auto device = make_host_device();
  const CountingData data;
  const int rank = GENERATE(0, 1);
  Loader loader(data, kTinyShape, *device, {.split = Split::validation, .rank = rank, .workers = 2, .batch = kRows});
  for (int evaluation = 0; evaluation < 2; ++evaluation) {
    std::vector<int> rows;
    for (Step step = 0; step < data.validation_steps(2 * kRows); ++step) {
      const LoadedBatch batch = loader.take(step, soon());
      CHECK(counts_from(batch, (2 * step + rank) * kRows));
      rows.push_back(batch.rows);
    }
    CHECK(rows == std::vector{5, 5, rank == 0 ? 2 : 0});
  }
}

TEST_CASE("a loader thread's error is thrown at its own step, and is the first row's") {
  const auto device = make_host_device();
  CountingData data;
  data.before_sample = [](int place) {
    if (place == 11) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (place >= 11) throw InputError("sample " + std::to_string(place));
  };
  Loader loader(data, kTinyShape, *device, {.batch = kRows, .threads = 4});
  CHECK(counts_from(loader.take(0, soon()), 0));
  CHECK(counts_from(loader.take(1, soon()), kRows));
  CHECK_THROWS_SAYING(loader.take(2, soon()), InputError, "sample 11");
}

TEST_CASE("the wait for input ends at its deadline") {
  const auto device = make_host_device();
  CountingData data;
  std::atomic<int> released = 0;
  data.before_sample = [&](int place) {
    if (place == 3) reaches(released, 1);
  };
  Loader loader(data, kTinyShape, *device, {.batch = kRows});
  CHECK_THROWS_SAYING(loader.take(0, deadline_in(Seconds(0.05))), RunError, "timed out waiting for input");
  released = 1;
  CHECK(counts_from(loader.take(0, soon()), 0));
}

}  // namespace lockstep::test
