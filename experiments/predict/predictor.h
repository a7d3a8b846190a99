#pragma once

#include <map>
#include <tuple>

#include "experiments/predict/loads.h"
#include "proto/results.pb.h"

namespace lockstep::predict {

inline constexpr std::uint32_t kMostWorkers = 4096;

/// Every backend that comes with lockstep, whether or not it could run here: the libraries' all-reduces are there only
/// as the schedules that model them.
Registry modelled_registry();

/// Simulates trials. It remembers the schedules that it has surveyed, so other rates and times cost little. An
/// experiment's compute must be replayed, unless it is an `exchange`. All throw an InputError that names the arm.
class Predictor {
 public:
  explicit Predictor(Registry& registry) : registry_(registry) {}

  /// The mean time of a step.
  double step_s(const proto::Experiment& experiment, const proto::Trial& trial);

  /// Adds a result for every trial of the plan.
  void predict(proto::Results& results);

 private:
  const Loads& loads_of(const proto::Arm& stored, const Arm& arm, const Cluster& cluster, std::uint64_t bytes);
  proto::Prediction simulate(const proto::Experiment& experiment, const proto::Trial& trial);
  void find_least_rate(proto::Experiment experiment, proto::TrialResult& result);
  proto::TrialResult result_of(const proto::Experiment& experiment, const proto::Trial& trial);

  Registry& registry_;
  std::map<std::tuple<std::string, std::map<std::string, std::string>, int, int>, Loads> surveyed_;
};

}  // namespace lockstep::predict
