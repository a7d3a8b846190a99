#include "experiments/predict/compute_times.h"

#include <cmath>
#include <numbers>
#include <utility>

namespace lockstep::predict {
namespace {

double normal_below(double z) { return std::erfc(-z / std::numbers::sqrt2) / 2; }

double chance_that_all_end_by(const ComputeTimes& times, double seconds) {
  const double deviation = times.usual_s * times.jitter;
  return std::pow(normal_below((seconds - times.usual_s) / deviation), times.workers - 1) *
         normal_below((seconds - times.longest_mean()) / (deviation * (1 + times.extra_fraction)));
}

/// The slowest worker all but surely ends between these.
std::pair<double, double> span_of(const ComputeTimes& times) {
  const double reach = 8 * times.jitter * times.usual_s * (1 + times.extra_fraction);
  return {times.longest_mean() - reach, times.longest_mean() + reach};
}

}  // namespace

double ComputeTimes::mean() const { return usual_s + (longest_mean() - usual_s) / workers; }

double ComputeTimes::slowest_quantile(double fraction) const {
  if (jitter == 0) return longest_mean();
  auto [low, high] = span_of(*this);
  for (int halving = 0; halving < 32; ++halving) {
    const double middle = (low + high) / 2;
    (chance_that_all_end_by(*this, middle) < fraction ? low : high) = middle;
  }
  return high;
}

double ComputeTimes::slowest_mean() const {
  if (jitter == 0 || workers == 1) return longest_mean();
  constexpr int kSlices = 128;
  const auto [low, high] = span_of(*this);
  const double width = (high - low) / kSlices;
  double total = low;
  for (int slice = 0; slice < kSlices; ++slice) {
    total += width * (1 - chance_that_all_end_by(*this, low + (slice + 0.5) * width));
  }
  return total;
}

}  // namespace lockstep::predict
