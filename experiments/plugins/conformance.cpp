#include "experiments/plugins/conformance.h"

#include <numeric>

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/director/check.h"
#include "experiments/launcher/launcher.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

using Drill = proto::Drill;

constexpr double kTimeoutSeconds = 20;
constexpr double kStallSeconds = 3;

/// Several segments, a bucket of fewer elements than ranks, and no length that any rank count divides.
const std::vector<std::uint64_t> kUneven{1'000'003, 3, 70'001};

Drill drill_of(const std::vector<std::uint64_t>& lengths, Drill::Streams streams = Drill::PROMPT,
               Drill::Fault fault = Drill::NONE) {
  Drill drill;
  drill.mutable_bucket_lengths()->Add(lengths.begin(), lengths.end());
  drill.set_streams(streams);
  drill.set_fault(fault);
  return drill;
}

bool can_run_on(const Arm& arm, const Cluster& cluster) {
  try {
    if (arm.backend.check) arm.backend.check(arm.settings, cluster, 0);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::optional<std::string> judge_fault(const LaunchFailure& failure, const Drill& drill) {
  std::string message = failure.what();
  if (drill.fault() == Drill::NONE) return message;
  if (!message.starts_with("rank 1 ")) return "the failure was not traced to rank 1: " + message;
  for (const Rank rank : failure.stayed) {
    if (rank != 1) return fmt::format("rank {} did not end when it was told to: abort() must end every wait", rank);
  }
  return std::nullopt;
}

}  // namespace

std::vector<ConformanceCase> conformance_cases(const Arm& arm) {
  std::vector<ConformanceCase> cases;
  for (const int workers : {1, 2, 3, 5, 8}) {
    cases.push_back({"no elements", {workers}, drill_of({0})});
    cases.push_back({"one element", {workers}, drill_of({1})});
    cases.push_back({"uneven buckets", {workers}, drill_of(kUneven)});
  }
  if (const Cluster hosts{5, 2}; can_run_on(arm, hosts)) {
    cases.push_back({"uneven buckets, on three uneven hosts", hosts, drill_of(kUneven)});
  }
  if (!arm.backend.needs_gpus) {
    cases.push_back({"delayed streams", {3}, drill_of(kUneven, Drill::DELAYED)});
    cases.push_back({"delayed streams, and memory that must be staged", {3}, drill_of(kUneven, Drill::STAGED)});
  }
  cases.push_back({"rank 1 is killed", {3}, drill_of(kUneven, Drill::PROMPT, Drill::KILL)});
  cases.push_back({"rank 1 is stopped", {3}, drill_of(kUneven, Drill::PROMPT, Drill::STOP)});
  return cases;
}

std::optional<std::string> run_case(const ConformanceCase& given, const Arm& arm, const proto::Experiment& base) {
  proto::Experiment experiment = base;
  *experiment.mutable_drill() = given.drill;
  experiment.set_workers_per_host(given.cluster.workers_per_host);
  experiment.set_steps(3);
  const bool is_quick = given.drill.fault() == Drill::STOP && !is_on_gpus(base);  // GPUs take seconds to connect
  experiment.set_timeout_s(is_quick ? kStallSeconds : kTimeoutSeconds);
  experiment.mutable_optimizer()->set_lr(0.1);
  experiment.mutable_optimizer()->set_momentum(0.9);
  experiment.mutable_optimizer()->set_weight_decay(0.01);

  const auto& lengths = given.drill.bucket_lengths();
  proto::Trial trial;
  trial.set_arm(arm.name);
  trial.set_workers(given.cluster.workers);
  trial.set_dedicated_servers(arm.backend.ranks(arm.settings, given.cluster) - given.cluster.workers);
  trial.set_gradient_bytes(std::accumulate(lengths.begin(), lengths.end(), std::uint64_t{0}) * sizeof(float));
  try {
    arm.check(given.cluster, trial.gradient_bytes());
    const std::vector<proto::Report> reports = launch_trial(experiment, trial, arm, {}).reports;
    if (given.drill.fault() != Drill::NONE) return "the trial went on without it";
    return find_fault(std::span(reports).first(trial.workers()), arm, rule_of(experiment));
  } catch (const LaunchFailure& failure) {
    return judge_fault(failure, given.drill);
  } catch (const InputError& refusal) {
    return refusal.what();
  }
}

}  // namespace lockstep
