#pragma once

#include "experiments/cli/basis.h"

namespace lockstep {

/// The experiment that a prediction is about: the typed options, completed by what the basis says of the arms, the
/// cluster and the compute. `link` and `replay` are single items of those options' lists, or empty.
class Scenario {
 public:
  Scenario(const Options& typed, const Basis& basis, Registry& registry);

  [[nodiscard]] const Options& options() const { return options_; }

  /// From the basis or by timing the model, where --replay does not give it. It comes before plan().
  void find_compute(const std::string& link, const std::string& replay);
  [[nodiscard]] const std::optional<proto::Replay>& compute() const { return compute_; }

  /// With nothing fitted yet.
  proto::Results plan(const std::string& link, const std::string& replay);

 private:
  void time_by_table(proto::Experiment& experiment) const;

  const Options& typed_;
  const Basis& basis_;
  Registry& registry_;
  Options options_;
  std::optional<proto::Replay> compute_;
};

}  // namespace lockstep
