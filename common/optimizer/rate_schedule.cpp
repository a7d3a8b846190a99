#include "common/optimizer/rate_schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/base/error.h"

namespace lockstep {
namespace {

void require_sense(const RateRecipe& recipe, std::size_t steps_per_epoch) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw InputError(message);
  };
  const auto is_amount = [](double value) { return std::isfinite(value) && value >= 0; };
  require(is_amount(recipe.base_rate), "the learning rate must be finite and not negative");
  require(recipe.base_batch > 0, "the base batch must be at least 1");
  require(is_amount(recipe.warmup_epochs) && std::ranges::all_of(recipe.decay_epochs, is_amount),
          "epochs of warm-up and decay must be finite and not negative");
  require(recipe.decay_factor >= 0 && recipe.decay_factor <= 1, "the decay factor must be from 0 to 1");
  require((recipe.decay == RateRecipe::Decay::step) != recipe.decay_epochs.empty(),
          "step decay needs its epochs, and no other decay takes any");
  require(steps_per_epoch > 0 || (recipe.warmup_epochs == 0 && recipe.decay_epochs.empty()),
          "warm-up and step decay are counted in epochs, and this data has none");
}

double peak_rate(const RateRecipe& recipe, std::size_t global_batch) {
  if (recipe.scaling == RateRecipe::Scaling::none) return recipe.base_rate;
  const double batches = static_cast<double>(global_batch) / static_cast<double>(recipe.base_batch);
  return recipe.base_rate * (recipe.scaling == RateRecipe::Scaling::linear ? batches : std::sqrt(batches));
}

}  // namespace

RateSchedule::RateSchedule(const RateRecipe& recipe, std::size_t global_batch, std::size_t steps_per_epoch,
                           std::size_t steps)
    : decay_(recipe.decay), decay_factor_(recipe.decay_factor), steps_(static_cast<double>(steps)) {
  require_sense(recipe, steps_per_epoch);
  const auto steps_in = [&](double epochs) { return std::round(epochs * static_cast<double>(steps_per_epoch)); };
  peak_ = peak_rate(recipe, global_batch);
  start_ = std::min(recipe.base_rate, peak_);
  warmup_steps_ = steps_in(recipe.warmup_epochs);
  for (const double epoch : recipe.decay_epochs) decay_steps_.push_back(steps_in(epoch));
}

double RateSchedule::at(std::size_t step) const {
  const auto now = static_cast<double>(step);
  double rate = peak_;
  if (now < warmup_steps_) {
    rate = std::lerp(start_, peak_, now / warmup_steps_);
  } else if (decay_ == RateRecipe::Decay::cosine) {
    const double progress = now < steps_ ? (now - warmup_steps_) / (steps_ - warmup_steps_) : 1;
    rate *= (1 + std::cos(std::numbers::pi * progress)) / 2;
  }
  for (const double decay_step : decay_steps_) {
    if (now >= decay_step) rate *= decay_factor_;
  }
  return rate;
}

}  // namespace lockstep
