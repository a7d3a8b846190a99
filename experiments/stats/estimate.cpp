#include "experiments/stats/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <boost/math/distributions/students_t.hpp>

namespace lockstep {

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, samples.size() - 1);
  return std::lerp(samples[below], samples[above], position - static_cast<double>(below));
}

Estimate estimate_mean(std::span<const double> samples) {
  const double centre = mean(samples);
  if (samples.size() < 2) return {centre};
  double squares = 0;
  for (const double sample : samples) squares += (sample - centre) * (sample - centre);
  const auto count = static_cast<double>(samples.size());
  const double standard_error = std::sqrt(squares / (count - 1) / count);
  const double margin = boost::math::quantile(boost::math::students_t(count - 1), 0.975) * standard_error;
  return {centre, Interval{centre - margin, centre + margin}};
}

Estimate estimate_geometric_mean(std::span<const double> samples) {
  std::vector<double> logarithms;
  for (const double sample : samples) logarithms.push_back(std::log(sample));
  const auto [centre, interval] = estimate_mean(logarithms);
  if (!interval) return {std::exp(centre)};
  return {std::exp(centre), Interval{std::exp(interval->low), std::exp(interval->high)}};
}

}  // namespace lockstep
