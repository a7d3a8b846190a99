#pragma once

#include <optional>

#include "experiments/emulation/scale.h"
#include "experiments/emulation/stalls.h"

namespace lockstep {

/// Whether the machine kept up with an emulated trial.
struct Lag {
  double load = 0;           ///< as in proto::Emulation
  double lost_fraction = 0;  ///< likewise
  std::optional<std::string> complaint;
  bool overloaded = false;  ///< by the trial itself, so that it would happen again
};

/// The outcome's times are still the model's, which left `skipped` out of each step.
Lag measure_lag(const proto::Experiment& experiment, const Outcome& outcome, Seconds skipped, const Stalls& stalls,
                const Network::Counters& counters, unsigned cores);

}  // namespace lockstep
