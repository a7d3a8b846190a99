#pragma once

namespace lockstep::predict {

/// How long the workers' forward and backward take in a step: each varies normally and by itself, as under --jitter.
struct ComputeTimes {
  int workers = 1;
  double usual_s = 0;
  double jitter = 0;
  // Of one worker, as under --straggler.
  double extra_fraction = 0;
  double extra_s = 0;

  /// Over the workers.
  [[nodiscard]] double mean() const;
  /// That of the worker who is slowest in the long run.
  [[nodiscard]] double longest_mean() const { return usual_s * (1 + extra_fraction) + extra_s; }

  // Of whoever is slowest in each step. They grow with the number of workers.
  [[nodiscard]] double slowest_quantile(double fraction) const;
  [[nodiscard]] double slowest_mean() const;
};

}  // namespace lockstep::predict
