#include "experiments/cli/fitting.h"

#include <fmt/core.h>

#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

using predict::Unknown;

constexpr std::array kUnknowns{Unknown::link,    Unknown::host_link,    Unknown::copy_rate,
                               Unknown::latency, Unknown::host_latency, Unknown::jitter};

}  // namespace

predict::Evidence Fitting::gather_evidence(proto::Experiment experiment, const std::optional<proto::Replay>& compute,
                                           Registry& registry) const {
  if (basis_.run() != nullptr) return predict::evidence_of(*basis_.run());
  if (const auto* log = basis_.log()) {
    const proto::Profile& profile = experiment.replay().profile();
    const Arm first = resolve_arm(experiment.arms(0), registry);
    const std::size_t buckets = plan_buckets(profile, first.settings.bytes("bucket")).size();
    const std::size_t bucket_bytes = total_elements(profile) * element_bytes(first.settings.wire()) / buckets;
    const std::uint32_t per_host =
        log->hosts > 0 ? (log->ranks + log->hosts - 1) / log->hosts : experiment.workers_per_host();
    return predict::evidence_of(*log, per_host, static_cast<double>(bucket_bytes), registry);
  }
  std::set<Unknown> known;
  for (const Unknown unknown : kUnknowns) {
    if (typed_.has(predict::option_of(unknown))) known.insert(unknown);
  }
  if (experiment.links().link_rate() > 0) known.insert(Unknown::link);
  *experiment.mutable_replay() = *compute;
  forget_guesses(experiment);
  return predict::evidence_of(*basis_.table(), experiment, known, registry);
}

/// Whether it holds for the prediction, whatever is fitted. A run has a cluster of its own, so another is a question.
bool Fitting::is_given(Unknown unknown) const {
  return typed_.has(predict::option_of(unknown)) ||
         (basis_.run() != nullptr && typed_.has("--cluster") && unknown != Unknown::jitter);
}

/// A cluster file's in-host rate gives way to what is fitted.
void Fitting::forget_guesses(proto::Experiment& experiment) const {
  if (basis_.run() != nullptr || typed_.has("--host-link") || experiment.workers_per_host() == 1) return;
  experiment.mutable_links()->clear_host_link_rate();
}

void Fitting::fit(const proto::Experiment& experiment, const std::optional<proto::Replay>& compute,
                  predict::Predictor& predictor, Registry& registry) {
  if (basis_.empty()) return;
  calibration_ = basis_.blaming([&] {
    predict::Evidence evidence = gather_evidence(experiment, compute, registry);
    evidence.source = basis_.name;
    return predict::calibrate(std::move(evidence), predictor);
  });
  if (basis_.is_run_with_model() && !is_given(Unknown::jitter)) {
    calibration_.values[Unknown::jitter] = predict::replay_of(*basis_.run()).jitter();
  }
  if (typed_.has("--cluster") && !is_given(Unknown::link) && calibration_.values.contains(Unknown::link)) {
    calibration_.record.add_notes("The fitted link replaces that of --cluster.");
  }
  for (const auto& [unknown, value] : calibration_.values) {
    if (!is_given(unknown)) continue;
    calibration_.record.add_notes(
        fmt::format("The prediction has the {} that was given, not the fitted one.", predict::option_of(unknown)));
  }
  extends_ = basis_.is_run_with_model() && is_same_set_up(experiment);
}

void Fitting::apply(proto::Experiment& experiment) const {
  if (calibration_.values.contains(Unknown::copy_rate)) forget_guesses(experiment);
  for (const auto& [unknown, value] : calibration_.values) {
    if (!is_given(unknown)) predict::set_value(unknown, value, experiment);
  }
}

bool Fitting::is_same_set_up(const proto::Experiment& experiment) const {
  const proto::Experiment& run = basis_.run()->experiment();
  const auto is_alike = [](const proto::Arm& first, const proto::Arm& second) {
    return first.name() == second.name() && std::ranges::all_of(second.settings(), [&](const auto& setting) {
             return first.settings().contains(setting.first) && first.settings().at(setting.first) == setting.second;
           });
  };
  const bool departs =
      typed_.has_any({"--replay", "--speedup", "--straggler", "--cluster", "--sum-rate"}) ||
      std::ranges::any_of(kUnknowns, [&](Unknown each) { return typed_.has(predict::option_of(each)); });
  const bool goes_further = !typed_.has("--workers") || !std::ranges::includes(run.workers(), experiment.workers());
  return !departs && goes_further && std::ranges::equal(experiment.arms(), run.arms(), is_alike) &&
         experiment.workers_per_host() == run.workers_per_host() && experiment.work().batch() == run.work().batch() &&
         experiment.work().global_batch() == run.work().global_batch();
}

}  // namespace lockstep
