#include "experiments/director/director.h"

#include <cstdio>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/director/interruption.h"
#include "experiments/director/judge.h"
#include "experiments/director/progress.h"
#include "experiments/director/resumption.h"
#include "experiments/job/control.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/checkpoints.h"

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

/// Ranks, and the emulator before them, see only the steps of the trial at hand.
proto::Experiment with_steps_of(const proto::Trial& trial, proto::Experiment experiment) {
  experiment.set_steps(steps_of(experiment, trial) - experiment.warmup());
  return experiment;
}

void run_and_judge(proto::TrialResult& result, const proto::Trial& ordered, const proto::Results& results,
                   const Arm& arm, const TrialRunner& run_trial, Progress& progress) {
  const StealMeter steal;
  const UnjudgedWeights weights{ordered};
  try {
    const Outcome outcome =
        run_trial(with_steps_of(ordered, results.experiment()), ordered, arm, [&](const proto::Position& slowest) {
          Interruption::check();
          progress.update(ordered, slowest);
        });
    judge(result, outcome, arm, results);
    if (ordered.epochs_done() > 0) result.add_warnings("resumed");
    if (result.status() == proto::TrialResult::OK) weights.accept();
  } catch (const WrongResult& wrong) {
    result.set_status(proto::TrialResult::WRONG);
    result.set_message(printable(wrong.what()));
  } catch (const RunError& error) {
    // A signal to the whole job kills our own ranks too, and is not their fault. Those that live on say so instead.
    if (!results.has_job()) Interruption::check();
    result.set_status(proto::TrialResult::FAILED);
    result.set_message(printable(error.what()));
  }
  result.set_steal_fraction(steal.fraction());
}

}  // namespace

void direct(proto::Results& results, Registry& registry, const TrialRunner& run_trial,
            const std::function<void(const proto::Results&)>& keep, const std::string& folder) {
  const Interruption interruption;
  Progress progress(results);
  for (const proto::Trial& trial : results.plan()) {
    Interruption::check();
    if (has_result(results, trial)) continue;
    const Checkpoints checkpoints = Checkpoints::of_trial(folder, trial.index());
    proto::Trial ordered = trial;
    if (!folder.empty() && has_checkpoints(results.experiment(), trial)) {
      if (results.trials().empty()) keep(results);  // a checkpoint is of use only beside its settings
      ordered.set_checkpoints(checkpoints.folder());
      ordered.set_epochs_done(checkpoints.latest());
    }

    proto::TrialResult result;
    *result.mutable_trial() = trial;
    if (const auto reason = reason_to_skip(results, trial)) {
      result.set_status(proto::TrialResult::SKIPPED);
      result.set_message(*reason);
    } else {
      progress.begin(ordered);
      const Arm arm = resolve_arm(arm_named(results.experiment(), trial.arm()), registry);
      run_and_judge(result, ordered, results, arm, run_trial, progress);
    }
    *results.add_trials() = result;
    keep(results);
    if (!ordered.checkpoints().empty() && is_finished(result)) checkpoints.remove();
    progress.ended(result);
  }
}

}  // namespace lockstep
