#include "experiments/predict/predictor.h"

#include <cmath>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/schedule/verifier.h"
#include "experiments/predict/compute_times.h"
#include "experiments/predict/simulator.h"
#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep::predict {
namespace {

/// A proof takes seconds beyond this, where no real run could have been proved either.
constexpr int kMostWorkersProved = 256;

Hardware hardware_of(const proto::Links& links) {
  return {links.link_rate(), links.host_link_rate(), links.sum_rate(),
          links.copy_rate(), links.latency_s(),      links.host_latency_s()};
}

ComputeTimes compute_times_of(const proto::Experiment& experiment, const proto::Trial& trial) {
  ComputeTimes times{static_cast<int>(trial.workers())};
  if (!experiment.has_replay()) return times;
  const proto::Replay& replay = experiment.replay();
  times.usual_s = compute_time(replay.profile(), trial.batch()).count();
  times.jitter = replay.jitter();
  if (replay.straggler().rank() >= trial.workers()) return times;
  times.extra_fraction = replay.straggler().extra_fraction();
  times.extra_s = replay.straggler().extra_s();
  return times;
}

/// A step's buckets, and at which fraction of its compute a worker releases each.
struct Releases {
  Releases(const proto::Experiment& experiment, const proto::Trial& trial, const Settings& settings) {
    if (!experiment.has_replay()) {
      for (const Range range :
           cut_evenly({0, trial.gradient_bytes() / sizeof(float)}, settings.bytes("bucket") / sizeof(float))) {
        buckets.push_back({buckets.size(), range});
      }
      fractions.resize(buckets.size());
      return;
    }
    const auto& gradients = experiment.replay().profile().gradients();
    buckets = plan_buckets(experiment.replay().profile(), settings.bytes("bucket"));
    for (const Bucket& bucket : buckets) {
      fractions.push_back(
          settings.overlap() ? gradients[bucket.ready_after_node].ready_ms() / gradients.rbegin()->ready_ms() : 1);
    }
  }

  [[nodiscard]] std::vector<double> times(double compute_s) const {
    std::vector<double> seconds = fractions;
    for (double& each : seconds) each *= compute_s;
    return seconds;
  }

  std::vector<Bucket> buckets;
  std::vector<double> fractions;
};

/// For how long any bucket is in flight.
double time_in_flight(const std::vector<double>& released, const std::vector<double>& landed) {
  double total = 0;
  double covered_until = 0;
  for (std::size_t bucket = 0; bucket < released.size(); ++bucket) {
    total += std::max(0.0, landed[bucket] - std::max(released[bucket], covered_until));
    covered_until = std::max(covered_until, landed[bucket]);
  }
  return total;
}

/// A bucket starts when the slowest worker releases it, so a step depends on that worker's time alone.
proto::Prediction predict_steps(const Simulator& simulator, const Releases& releases, const ComputeTimes& times) {
  const auto tail_after = [&](double slowest_s, double* in_flight_s = nullptr) {
    const std::vector<double> landed = simulator.run(releases.times(slowest_s));
    if (in_flight_s != nullptr) *in_flight_s += time_in_flight(releases.times(times.mean()), landed);
    return landed.empty() ? 0 : std::ranges::max(landed) - slowest_s;
  };
  const bool varies = times.jitter > 0 && releases.fractions.front() < 1;
  const int samples = varies ? 8 : 1;
  const double slowest_s = times.slowest_mean();
  double tail_s = 0;
  double in_flight_s = 0;
  for (int sample = 0; sample < samples; ++sample) {
    tail_s += tail_after(varies ? times.slowest_quantile((sample + 0.5) / samples) : slowest_s, &in_flight_s) / samples;
  }
  const double rare_s = times.slowest_quantile(0.99);

  proto::Prediction prediction;
  prediction.set_step_s(slowest_s + tail_s);
  prediction.set_step_p99_s(rare_s + (varies ? tail_after(rare_s) : tail_s));
  prediction.set_compute_s(times.mean());
  prediction.set_wait_s(std::max(0.0, slowest_s - times.mean()));
  prediction.set_exposed_s(prediction.wait_s() + tail_s);
  prediction.set_exchange_s(in_flight_s / samples);
  return prediction;
}

/// Nobody waits for anybody, so the slowest worker in the long run sets the pace.
proto::Prediction predict_alone(const ComputeTimes& times) {
  const ComputeTimes slowest{1, times.usual_s, times.jitter, times.extra_fraction, times.extra_s};
  proto::Prediction prediction;
  prediction.set_step_s(slowest.longest_mean());
  prediction.set_step_p99_s(slowest.slowest_quantile(0.99));
  prediction.set_compute_s(times.mean());
  return prediction;
}

bool exchanges(const Arm& arm, const proto::Trial& trial) { return arm.backend.synchronises && ranks_of(trial) > 1; }

}  // namespace

const Loads& Predictor::loads_of(const proto::Arm& stored, const Arm& arm, const Cluster& cluster,
                                 std::uint64_t bytes) {
  const std::tuple key{stored.backend(), arm.settings.values, cluster.workers, cluster.workers_per_host};
  if (const auto known = surveyed_.find(key); known != surveyed_.end()) return known->second;
  if (!arm.backend.schedule) throw InputError("it publishes no schedule, so it cannot be predicted");
  if (arm.backend.check) arm.backend.check(arm.settings, cluster, bytes);
  if (is_plugin_path(stored.backend()) && cluster.workers <= kMostWorkersProved) {
    verify(arm.backend.topology(arm.settings), cluster, arm.backend.ranks(arm.settings, cluster), arm.settings.wire());
  }
  return surveyed_.emplace(key, survey(arm, cluster)).first->second;
}

proto::Prediction Predictor::simulate(const proto::Experiment& experiment, const proto::Trial& trial) try {
  const proto::Arm& stored = arm_named(experiment, trial.arm());
  const Arm arm = resolve_arm(stored, registry_);
  const ComputeTimes times = compute_times_of(experiment, trial);
  if (!exchanges(arm, trial)) return predict_alone(times);

  if (trial.dedicated_servers() > 0 && !spans_hosts(experiment, trial)) {
    throw InputError("it has servers on hosts of their own; give the --link to them");
  }
  const Cluster cluster = cluster_of(experiment, times.workers);
  const Releases releases(experiment, trial, arm.settings);
  const Simulator simulator(loads_of(stored, arm, cluster, trial.gradient_bytes()), hardware_of(experiment.links()),
                            releases.buckets, arm.settings.wire());
  proto::Prediction prediction = predict_steps(simulator, releases, times);
  const auto [resource, busy_s] = simulator.bottleneck();
  if (resource != nullptr) prediction.set_bottleneck(describe(*resource, cluster));
  if (simulator.latency_s() > busy_s) {
    prediction.set_bottleneck("latency" + (resource == nullptr ? "" : ", then " + prediction.bottleneck()));
  }
  prediction.set_bottleneck_s(std::max(busy_s, simulator.latency_s()));
  return prediction;
} catch (const InputError& error) {
  throw InputError(
      fmt::format("arm {} at {}: {}", in_quotes(trial.arm()), counted(trial.workers(), "worker"), error.what()));
}

double Predictor::step_s(const proto::Experiment& experiment, const proto::Trial& trial) {
  return simulate(experiment, trial).step_s();
}

void Predictor::find_least_rate(proto::Experiment experiment, proto::TrialResult& result) {
  const proto::Trial& trial = result.trial();
  const bool between_hosts = spans_hosts(experiment, trial);
  proto::Trial alone;
  alone.set_workers(1);
  alone.set_batch(batch_of(experiment.work(), 1));
  const double ideal_s = compute_times_of(experiment, alone).longest_mean() * trial.batch() / alone.batch();
  const auto efficiency_at = [&](double rate) {
    proto::Links& links = *experiment.mutable_links();
    between_hosts ? links.set_link_rate(rate) : links.set_host_link_rate(rate);
    return ideal_s / step_s(experiment, trial);
  };
  proto::Prediction& prediction = *result.mutable_prediction();
  prediction.set_least_rate_of(between_hosts ? "link" : "host-link");
  prediction.set_best_efficiency(efficiency_at(0));
  double too_slow = 1;
  double enough = 1e16;
  if (efficiency_at(enough) < experiment.target_efficiency()) return;
  while (enough > too_slow * (1 + 1e-4)) {
    const double middle = std::sqrt(too_slow * enough);
    (efficiency_at(middle) < experiment.target_efficiency() ? too_slow : enough) = middle;
  }
  prediction.set_least_rate(enough);
}

proto::TrialResult Predictor::result_of(const proto::Experiment& experiment, const proto::Trial& trial) {
  proto::TrialResult result;
  *result.mutable_trial() = trial;
  result.set_status(proto::TrialResult::OK);
  *result.mutable_prediction() = simulate(experiment, trial);
  if (is_estimated(experiment.replay(), trial)) result.add_warnings("estimated");
  const proto::Arm& stored = arm_named(experiment, trial.arm());
  const Arm arm = resolve_arm(stored, registry_);
  if (!exchanges(arm, trial)) return result;

  const Cluster cluster = cluster_of(experiment, static_cast<int>(trial.workers()));
  const Traffic& traffic = loads_of(stored, arm, cluster, trial.gradient_bytes()).traffic;
  const double share = busiest_link_of(traffic, experiment, trial);
  result.set_busiest_link_bytes(std::llround(share * static_cast<double>(wire_bytes_of(arm, trial))));
  if (!arm.backend.model.empty()) {
    result.add_warnings("bytes-modelled");
    result.set_bytes_modelled_by(modelled_by(arm));
  }
  if (result.prediction().bottleneck().empty()) result.add_warnings("no-limit");
  if (experiment.target_efficiency() > 0) find_least_rate(experiment, result);
  return result;
}

void Predictor::predict(proto::Results& results) {
  for (const proto::Trial& trial : results.plan()) *results.add_trials() = result_of(results.experiment(), trial);
}

}  // namespace lockstep::predict
