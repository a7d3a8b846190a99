#include "worker/replay/known_gradients.h"

#include <cmath>
#include <cstring>

#include "common/base/random.h"

namespace lockstep {
namespace {

constexpr std::size_t kPeriod = 4093;

/// Negative, while gradients are positive: nothing cancels, so a relative tolerance holds.
float initial_weight(std::size_t i) { return -1 - static_cast<float>(i % 8) / 8; }

int peak(Step step, std::size_t i) { return 1 + static_cast<int>(Random(step).below(i, 13)); }

void repeat(const std::vector<float>& period, std::span<float> values) {
  for (std::size_t at = 0; at < values.size(); at += kPeriod) {
    std::copy_n(period.begin(), std::min(kPeriod, values.size() - at), values.begin() + static_cast<long>(at));
  }
}

}  // namespace

KnownGradients::KnownGradients(const ExchangeContext& context)
    : rank_(context.rank()),
      workers_(context.cluster.workers),
      rule_(context.rule),
      tolerance_(sum_tolerance(context.settings.wire(), workers_) + sum_tolerance(Wire::fp32, 4)),
      weights_(kPeriod),
      velocity_(kPeriod) {
  for (std::size_t i = 0; i < kPeriod; ++i) weights_[i] = initial_weight(i);
}

void KnownGradients::write_initial_weights(std::span<float> weights) {
  std::vector<float> period(kPeriod);
  for (std::size_t i = 0; i < kPeriod; ++i) period[i] = initial_weight(i);
  repeat(period, weights);
}

void KnownGradients::write_gradients(Step step, std::span<float> gradients) const {
  std::vector<float> period(std::min(kPeriod, gradients.size()), 1);
  for (std::size_t i = 0; i < period.size(); ++i) {
    if (std::cmp_equal((i + step) % workers_, rank_)) period[i] += static_cast<float>(workers_ * peak(step, i));
  }
  repeat(period, gradients);
}

std::uint64_t KnownGradients::count_wrong(Step step, std::span<const float> weights) {
  std::vector<float> expected(std::min(kPeriod, weights.size()));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double mean = 1 + peak(step, i);
    velocity_[i] = rule_.momentum * velocity_[i] + mean + rule_.weight_decay * weights_[i];
    weights_[i] = rule_.kind == UpdateRule::Kind::mean ? mean : weights_[i] - rule_.lr * velocity_[i];
    expected[i] = static_cast<float>(weights_[i]);
  }
  const auto tolerance = static_cast<float>(tolerance_);
  std::uint64_t wrong = 0;
  std::span<const float> known_good;
  for (std::size_t at = 0; at < weights.size(); at += kPeriod) {
    const std::span<const float> period = weights.subspan(at, std::min(kPeriod, weights.size() - at));
    if (!known_good.empty() && std::memcmp(period.data(), known_good.data(), period.size_bytes()) == 0) continue;
    const std::uint64_t before = wrong;
    for (std::size_t i = 0; i < period.size(); ++i) {
      wrong += std::abs(period[i] - expected[i]) <= tolerance * std::abs(expected[i]) ? 0 : 1;  // NaN is wrong
    }
    if (wrong == before) known_good = period;
  }
  return wrong;
}

}  // namespace lockstep
