#include "experiments/director/resumption.h"

#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/director/rescue.h"
#include "experiments/job/admission.h"
#include "experiments/rank/checkpoints.h"
#include "experiments/report/results_store.h"
#include "proto/traits.h"

namespace lockstep {
namespace {

/// Major, minor and patch.
std::vector<long> numbers_in(const std::string& version) {
  std::vector<long> numbers;
  for (const std::string& part : split(version, '.')) numbers.push_back(std::strtol(part.c_str(), nullptr, 10));
  return numbers;
}

/// A job may come back on another host of the same kind, with more patience, and after an upgrade.
proto::Results what_must_stay(const proto::Results& results) {
  proto::Results part;
  *part.mutable_experiment() = results.experiment();
  part.mutable_experiment()->clear_timeout_s();
  part.mutable_experiment()->mutable_compute()->clear_plans();
  part.mutable_machine()->set_processor(results.machine().processor());
  part.mutable_machine()->set_cores(results.machine().cores());
  *part.mutable_machine()->mutable_gpus() = results.machine().gpus();
  *part.mutable_libraries() = results.libraries();
  *part.mutable_plan() = results.plan();
  return part;
}

bool holds_results_file(const std::string& folder) {
  std::error_code unreadable;
  return std::filesystem::exists(folder + "/results.json", unreadable);
}

/// The folder's own, unless more were rescued from a full disk.
proto::Results furthest_results(const std::string& folder) {
  const std::optional<proto::Results> rescued = rescued_results(folder);
  if (rescued && !holds_results_file(folder)) return *rescued;
  const proto::Results own = read_results(folder);
  const auto finished = [](const proto::Results& results) {
    return std::ranges::count_if(results.trials(), is_finished);
  };
  return rescued && finished(*rescued) > finished(own) ? *rescued : own;
}

}  // namespace

bool can_resume(const std::string& folder) { return holds_results_file(folder) || rescued_results(folder); }

bool has_result(const proto::Results& results, const proto::Trial& trial) {
  return std::ranges::any_of(results.trials(),
                             [&](const proto::TrialResult& result) { return result.trial().index() == trial.index(); });
}

bool has_checkpoints(const proto::Experiment& experiment, const proto::Trial& trial) {
  return trial.steps_per_epoch() > 0 && steps_of(experiment, trial) > trial.steps_per_epoch();
}

proto::Results resume(const proto::Results& planned, const std::string& folder) {
  proto::Results results = furthest_results(folder);
  if (numbers_in(results.lockstep_version()) > numbers_in(planned.lockstep_version())) {
    throw InputError(fmt::format("cannot resume {}, which lockstep {} started: this is the older {}", in_quotes(folder),
                                 printable(results.lockstep_version()), planned.lockstep_version()));
  }
  if (const auto difference = first_difference(what_must_stay(results), what_must_stay(planned))) {
    throw InputError(fmt::format("cannot resume {}, which was started otherwise: {}", in_quotes(folder), *difference));
  }
  results.mutable_experiment()->set_timeout_s(planned.experiment().timeout_s());
  results.set_line(planned.line());
  *results.mutable_sketches() = planned.sketches();  // which an earlier lockstep did not store
  results.add_resumed_at(planned.started_at());
  auto& trials = *results.mutable_trials();
  trials.erase(std::stable_partition(trials.begin(), trials.end(), is_finished), trials.end());
  for (const proto::TrialResult& result : trials) Checkpoints::of_trial(folder, result.trial().index()).remove();
  if (results.lockstep_version() != planned.lockstep_version() && trials.size() < results.plan_size()) {
    results.set_lockstep_version(planned.lockstep_version());
    for (proto::TrialResult& result : trials) result.add_warnings("older-version");
  }
  return results;
}

}  // namespace lockstep
