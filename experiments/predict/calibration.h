#pragma once

#include <vector>

#include "experiments/predict/predictor.h"

namespace lockstep::predict {

/// As for --jitter.
inline constexpr double kMostJitter = 0.3;

/// A quantity that a calibration can fit.
enum class Unknown : std::uint8_t { link, host_link, copy_rate, latency, host_latency, jitter };

/// Times that were seen on some cluster.
struct Evidence {
  struct Point {
    proto::Experiment experiment;  ///< with what is known or assumed of the unknowns
    proto::Trial trial;
    double seconds;
  };

  std::string source;  ///< for people
  std::vector<Point> points;
  /// Rival accounts of the times. Each lists its unknowns, the most telling first.
  std::vector<std::vector<Unknown>> accounts;
  std::vector<std::string> notes;
};

struct Calibration {
  std::map<Unknown, double> values;
  proto::Forecast record;
};

/// Fits each account by least squares on the relative errors, with no more unknowns than there are points. A few points
/// hardly tell jitter from a cost inside the host, and only jitter goes on growing with the cluster. So of the fits
/// within one standard error of the best, it takes the cautious one, with the most jitter.
Calibration calibrate(Evidence evidence, Predictor& predictor);

double value_of(Unknown unknown, const proto::Experiment& experiment);
void set_value(Unknown unknown, double value, proto::Experiment& experiment);
/// "--link".
std::string option_of(Unknown unknown);

}  // namespace lockstep::predict
