#pragma once

#include "experiments/cli/basis.h"

namespace lockstep {

/// A calibration on the basis, and how it is weighed against what the user typed.
class Fitting {
 public:
  Fitting(const Options& typed, const Basis& basis) : typed_(typed), basis_(basis) {}

  /// `compute` is that of the basis, which a table needs. An empty basis fits nothing.
  void fit(const proto::Experiment& experiment, const std::optional<proto::Replay>& compute,
           predict::Predictor& predictor, Registry& registry);

  /// Sets the fitted values that no option overrules.
  void apply(proto::Experiment& experiment) const;

  [[nodiscard]] const predict::Calibration& calibration() const { return calibration_; }
  /// Whether the basis is a run, from which nothing but the worker counts departs.
  [[nodiscard]] bool extends_run() const { return extends_; }

 private:
  predict::Evidence gather_evidence(proto::Experiment experiment, const std::optional<proto::Replay>& compute,
                                    Registry& registry) const;
  [[nodiscard]] bool is_given(predict::Unknown unknown) const;
  void forget_guesses(proto::Experiment& experiment) const;
  [[nodiscard]] bool is_same_set_up(const proto::Experiment& experiment) const;

  const Options& typed_;
  const Basis& basis_;
  predict::Calibration calibration_;
  bool extends_ = false;
};

}  // namespace lockstep
