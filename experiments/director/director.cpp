#include "experiments/director/director.h"

#include <cstdio>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/director/interruption.h"
#include "experiments/director/judge.h"
#include "experiments/director/progress.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

bool has_failed(const proto::Results& results, const std::string& arm, const proto::Trial& at) {
  return std::ranges::any_of(results.trials(), [&](const proto::TrialResult& earlier) {
    const bool bad = earlier.status() == proto::TrialResult::FAILED || earlier.status() == proto::TrialResult::WRONG;
    return bad && earlier.trial().arm() == arm && earlier.trial().workers() == at.workers() &&
           earlier.trial().gradient_bytes() == at.gradient_bytes();
  });
}

/// Why this trial could no longer give a figure, if that is so.
std::optional<std::string> reason_to_skip(const proto::Results& results, const proto::Trial& trial) {
  if (has_failed(results, trial.arm(), trial)) return "an earlier repeat failed";
  const proto::Experiment& experiment = results.experiment();
  const bool is_served = std::ranges::any_of(results.plan(), [&](const proto::Trial& other) {
    const bool asked_for =
        !arm_named(experiment, other.arm()).implicit() && std::ranges::count(experiment.workers(), other.workers()) > 0;
    return asked_for && other.repeat() == 0 && !has_failed(results, other.arm(), other);
  });
  if (!is_served) return "every arm has failed";
  return std::nullopt;
}

/// Weights that were not found right must not replace a good file, nor lie about.
struct UnjudgedWeights {
  const proto::Trial& trial;

  void accept() const {
    if (trial.save().empty() || std::rename(unjudged_weights(trial).c_str(), trial.save().c_str()) == 0) return;
    throw RunError(with_cause("cannot write " + in_quotes(trial.save())));
  }
  ~UnjudgedWeights() {
    if (!trial.save().empty()) std::remove(unjudged_weights(trial).c_str());
  }
};

}  // namespace

void direct(proto::Results& results, Registry& registry, const TrialRunner& run_trial,
            const std::function<void(const proto::Results&)>& keep) {
  const Interruption interruption;
  Progress progress(results);
  for (const proto::Trial& trial : results.plan()) {
    Interruption::check();
    proto::TrialResult result;
    *result.mutable_trial() = trial;
    if (const auto reason = reason_to_skip(results, trial)) {
      result.set_status(proto::TrialResult::SKIPPED);
      result.set_message(*reason);
    } else {
      const StealMeter steal;
      const UnjudgedWeights weights{trial};
      const Arm arm = resolve_arm(arm_named(results.experiment(), trial.arm()), registry);
      try {
        const Outcome outcome = run_trial(results.experiment(), trial, arm, [&](const proto::Position& slowest) {
          Interruption::check();
          progress.update(trial, slowest);
        });
        judge(result, outcome, arm, results);
        if (result.status() == proto::TrialResult::OK) weights.accept();
      } catch (const RunError& error) {
        Interruption::check();  // a signal to the whole job kills ranks too, and is not their fault
        result.set_status(proto::TrialResult::FAILED);
        result.set_message(printable(error.what()));
      }
      result.set_steal_fraction(steal.fraction());
    }
    *results.add_trials() = result;
    keep(results);
    progress.ended(result);
  }
}

}  // namespace lockstep
