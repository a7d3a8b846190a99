#pragma once

#include <cstddef>
#include <vector>

namespace lockstep {

/// The learning rate of Goyal et al., "Accurate, Large Minibatch SGD" (arXiv:1706.02677). By default it is constant.
struct RateRecipe {
  /// The peak rate is the base rate times 1, k or the root of k, for a global batch of k base batches.
  enum class Scaling { none, linear, sqrt };
  enum class Decay {
    none,
    step,    ///< by `decay_factor` once each of `decay_epochs` has passed, counted from the start of the run
    cosine,  ///< from the end of the warm-up, towards zero at the end of the run
  };

  double base_rate = 0.1;
  std::size_t base_batch = 256;
  Scaling scaling = Scaling::none;
  /// The rate climbs from the base to the peak, by the same amount at each step. So a peak that is no higher than the
  /// base is simply held for that long.
  double warmup_epochs = 0;
  Decay decay = Decay::none;
  std::vector<double> decay_epochs;
  double decay_factor = 0.1;
};

/// A recipe in a run's own steps. The rate is a pure function of the step, so a server and its workers agree on it, and
/// a resumed run has nothing to restore. Epochs are rounded to the nearest step.
class RateSchedule {
 public:
  /// Throws an InputError for a recipe that makes no sense. `steps_per_epoch` is zero for data that has no epochs.
  RateSchedule(const RateRecipe& recipe, std::size_t global_batch, std::size_t steps_per_epoch, std::size_t steps);

  /// For the update of `step`, counted from 0.
  [[nodiscard]] double at(std::size_t step) const;
  /// After warm-up, and before decay.
  [[nodiscard]] double peak() const { return peak_; }

 private:
  RateRecipe::Decay decay_;
  double decay_factor_;
  double peak_;
  double start_;
  double steps_;
  double warmup_steps_;
  std::vector<double> decay_steps_;
};

}  // namespace lockstep
