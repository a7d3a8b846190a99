#include "experiments/predict/calibration.h"

#include <array>
#include <cmath>

#include <fmt/core.h>
#include <boost/math/distributions/students_t.hpp>
#include <boost/math/tools/minima.hpp>

#include "common/base/units.h"
#include "experiments/report/forecast.h"

namespace lockstep::predict {
namespace {

/// Of the root-mean-square relative error: less than this tells two fits apart no better than rounding does.
constexpr double kNegligible = 2e-4;

bool is_rate(Unknown unknown) { return unknown <= Unknown::copy_rate; }

std::string format_value(Unknown unknown, double value) {
  if (is_rate(unknown)) return value > 0 ? format_rate(value) : "no limit";
  return unknown == Unknown::jitter ? fmt::format("{:.3g}%", 100 * value) : fmt::format("{:.4g} us", 1e6 * value);
}

class Fit {
 public:
  Fit(std::vector<Evidence::Point> points, std::vector<Unknown> unknowns, Predictor& predictor)
      : points_(std::move(points)), unknowns_(std::move(unknowns)), predictor_(&predictor) {
    unknowns_.resize(std::min(unknowns_.size(), points_.size()));
    std::ranges::sort(unknowns_, std::greater());  // jitter first, so that the others can be fitted under it
    for (const Unknown unknown : unknowns_) assumed_[unknown] = value_of(unknown, points_.front().experiment);
    error_ = minimise(0);
  }

  [[nodiscard]] double error() const { return error_; }
  [[nodiscard]] double jitter() const { return values_.contains(Unknown::jitter) ? values_.at(Unknown::jitter) : 0; }

  /// The error up to which another fit is within one standard error of this one, by Student's distribution.
  [[nodiscard]] double tolerable_error() const {
    const auto freedom = static_cast<double>(std::max<std::size_t>(1, points_.size() - unknowns_.size()));
    const double t = boost::math::quantile(boost::math::students_t(freedom), 0.8413);
    return error_ * std::sqrt(1 + t * t / freedom);
  }

  /// As far as the error stays within that, with the other unknowns fitted again.
  void raise_jitter(double tolerable) {
    // The error of a model that does not fit is no noise, and leaves no room for more jitter.
    if (!values_.contains(Unknown::jitter) || unknowns_.size() == 1 || error_ > kPoorFit) return;
    const auto error_at = [&](double value) {
      set(Unknown::jitter, value);
      return minimise(1);
    };
    double allowed = jitter();
    for (double stride = (kMostJitter - allowed) / 2; stride > 1e-5; stride /= 2) {
      if (error_at(allowed + stride) <= tolerable && !is_too_slow_everywhere()) allowed += stride;
    }
    error_ = error_at(allowed);
  }

  Calibration describe() {
    // Where the times do not depend on a quantity, the search has left it anywhere.
    for (const auto& [unknown, before] : assumed_) {
      const double fitted = values_.at(unknown);
      set(unknown, before);
      if (std::abs(rms_error() - error_) > kNegligible) set(unknown, fitted);
    }
    Calibration calibration{values_};
    for (const auto& [unknown, value] : values_) {
      calibration.record.add_fitted(fmt::format("{} {}{}", option_of(unknown), format_value(unknown, value),
                                                value == assumed_.at(unknown) ? " (unchanged)" : ""));
    }
    for (const Evidence::Point& point : points_) {
      proto::Forecast::Point& stored = *calibration.record.add_points();
      stored.set_arm(point.trial.arm());
      stored.set_workers(point.trial.workers());
      stored.set_bytes(point.trial.gradient_bytes());
      stored.set_given_s(point.seconds);
      stored.set_predicted_s(predictor_->step_s(point.experiment, point.trial));
    }
    return calibration;
  }

 private:
  /// From no cost at 0 to more than any point allows at 1, and finest near 0.
  [[nodiscard]] double value_at(Unknown unknown, double x) const {
    if (unknown == Unknown::jitter) return kMostJitter * x * x;
    double most_s = 0;
    double most_s_a_byte = 0;
    for (const Evidence::Point& point : points_) {
      most_s = std::max(most_s, point.seconds);
      most_s_a_byte = std::max(most_s_a_byte, 2 * point.seconds / static_cast<double>(point.trial.gradient_bytes()));
    }
    const double cost = std::pow(x, 6);
    if (!is_rate(unknown)) return cost * most_s;
    return cost > 0 ? 1 / (cost * most_s_a_byte) : 0;
  }

  void set(Unknown unknown, double value) {
    values_[unknown] = value;
    for (Evidence::Point& point : points_) set_value(unknown, value, point.experiment);
  }

  bool is_too_slow_everywhere() {
    return std::ranges::all_of(points_, [&](const Evidence::Point& point) {
      return predictor_->step_s(point.experiment, point.trial) > point.seconds;
    });
  }

  double rms_error() {
    double squares = 0;
    for (const Evidence::Point& point : points_) {
      squares += std::pow(predictor_->step_s(point.experiment, point.trial) / point.seconds - 1, 2);
    }
    return std::sqrt(squares / static_cast<double>(points_.size()));
  }

  /// Over the unknowns from `first` on, which it leaves at their best. Each is searched inside the one before: the
  /// error has plateaus, where one link hides behind another, and narrow valleys, which would defeat a gradient.
  double minimise(std::size_t first) {
    if (first == unknowns_.size()) return rms_error();
    const auto error_at = [&](double x) {
      set(unknowns_[first], value_at(unknowns_[first], x));
      return minimise(first + 1);
    };
    constexpr int kStrides = 8;
    std::array<double, kStrides + 1> scanned{};
    for (int stride = 0; stride <= kStrides; ++stride) scanned[stride] = error_at(1.0 * stride / kStrides);
    // Of equals the last, since a plateau ends where the quantity begins to matter.
    const double least = std::ranges::min(scanned);
    double best = kStrides;
    while (scanned[static_cast<std::size_t>(best)] > least + 1e-12) --best;
    std::uintmax_t most_iterations = 24;
    const auto [x, error] = boost::math::tools::brent_find_minima(
        error_at, std::max(0.0, (best - 1) / kStrides), std::min(1.0, (best + 1) / kStrides), 16, most_iterations);
    return error_at(error < least ? x : best / kStrides);
  }

  std::vector<Evidence::Point> points_;
  std::vector<Unknown> unknowns_;
  Predictor* predictor_;
  std::map<Unknown, double> values_;
  std::map<Unknown, double> assumed_;
  double error_ = 0;
};

}  // namespace

Calibration calibrate(Evidence evidence, Predictor& predictor) {
  std::vector<Fit> fits;
  fits.reserve(evidence.accounts.size());
  for (const std::vector<Unknown>& account : evidence.accounts) fits.emplace_back(evidence.points, account, predictor);
  const double tolerable = std::ranges::min_element(fits, {}, &Fit::error)->tolerable_error();
  std::erase_if(fits, [&](const Fit& fit) { return fit.error() > tolerable + kNegligible; });
  for (Fit& fit : fits) fit.raise_jitter(tolerable);
  const auto best = std::ranges::max_element(fits, {}, &Fit::jitter);
  Calibration calibration = best->describe();
  calibration.record.set_calibrated_on(evidence.source);
  calibration.record.mutable_notes()->Add(evidence.notes.begin(), evidence.notes.end());
  return calibration;
}

double value_of(Unknown unknown, const proto::Experiment& experiment) {
  const proto::Links& links = experiment.links();
  const std::array values{links.link_rate(), links.host_link_rate(), links.copy_rate(),
                          links.latency_s(), links.host_latency_s(), experiment.replay().jitter()};
  return values.at(static_cast<std::size_t>(unknown));
}

void set_value(Unknown unknown, double value, proto::Experiment& experiment) {
  switch (unknown) {
    case Unknown::link:
      return experiment.mutable_links()->set_link_rate(value);
    case Unknown::host_link:
      return experiment.mutable_links()->set_host_link_rate(value);
    case Unknown::copy_rate:
      return experiment.mutable_links()->set_copy_rate(value);
    case Unknown::latency:
      return experiment.mutable_links()->set_latency_s(value);
    case Unknown::host_latency:
      return experiment.mutable_links()->set_host_latency_s(value);
    case Unknown::jitter:
      return experiment.mutable_replay()->set_jitter(value);
  }
}

std::string option_of(Unknown unknown) {
  constexpr std::array kOptions{"--link", "--host-link", "--copy-rate", "--latency", "--host-latency", "--jitter"};
  return kOptions.at(static_cast<std::size_t>(unknown));
}

}  // namespace lockstep::predict
