#include <unistd.h>

#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/joint.h"
#include "experiments/cli/planning.h"
#include "experiments/cluster/job_warnings.h"
#include "experiments/director/conduct.h"
#include "experiments/director/job_preflight.h"
#include "experiments/director/preflight.h"
#include "experiments/director/results_folder.h"
#include "experiments/director/resumption.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/table.h"
#include "experiments/report/warnings.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Through a symbolic link, which the rename would otherwise replace.
std::string save_path(const Options& options) {
  const std::string typed = options.path("--save");
  std::error_code error;
  const fs::path target = fs::is_symlink(typed, error) ? fs::canonical(typed, error) : fs::path();
  return target.empty() ? typed : target.string();
}

void check_save_path(const std::string& save, const std::string& out, const proto::Results& planned) {
  if (save.empty()) return;
  std::error_code error;
  const proto::Work& work = planned.experiment().work();
  if (fs::equivalent(save, work.data(), error) ||
      (fs::equivalent(save, work.weights(), error) && planned.plan_size() > 1)) {
    throw InputError("--save would replace " + in_quotes(save) + ", which the trials read; choose another file");
  }
  const bool in_new_folder = !fs::exists(out, error) && fs::absolute(save).lexically_normal().remove_filename() ==
                                                            (fs::absolute(out) / "").lexically_normal();
  if (!in_new_folder) require_writable(save);
}

/// Someone who has GPUs expects them to be used.
void warn_of_idle_gpus(const Options& options, const proto::Experiment& experiment) {
  if (options.has("--engine") || is_on_gpus(experiment) || experiment.has_replay() || experiment.has_links() ||
      access("/dev/nvidiactl", F_OK) != 0)
    return;
  try {
    make_engine("cudnn");
  } catch (const InputError& error) {
    spdlog::warn("this runs on the processor, because {}", error.what());
  }
}

/// With nothing to resume it starts afresh, so that a job script can always give the option.
bool resumes(const Options& options) {
  if (!options.has("--resume")) return false;
  if (!options.has("--out")) throw InputError("--resume needs the --out of the run that it continues");
  if (options.has("--overwrite")) throw InputError("give --resume or --overwrite, not both");
  return can_resume(options.path("--out"));
}

void announce(const proto::Results& results, const std::string& data) {
  const proto::Experiment& experiment = results.experiment();
  spdlog::info("{} of {}; {}", counted(results.plan_size(), "trial"),
               experiment.epochs() > 0 ? counted(experiment.epochs(), "epoch")
                                       : counted(experiment.warmup() + experiment.steps(), "step"),
               data);
  if (!results.resumed_at().empty()) spdlog::info("resuming, with {} kept", counted(results.trials_size(), "trial"));
}

/// Said at once as well as in the report, since an allocation is dear.
void warn_of_job(const JobLayout& job, const proto::Experiment& experiment) {
  const auto threads = static_cast<int>(experiment.compute().threads());
  if (is_pinned(job.survey(0), threads)) {
    spdlog::warn("rank 0 is bound to {}, with {}: {}", counted(job.survey(0).processors_size(), "core"),
                 counted(threads, "thread"), explain_warning("pinned"));
  }
  const auto asked = variable_of(job.survey(0), "OMP_NUM_THREADS");
  if (asked && asked != std::to_string(threads) && !is_scalable(experiment)) {
    spdlog::warn("OMP_NUM_THREADS={} is ignored: every worker gets {}, unless you give --threads", *asked,
                 counted(threads, "thread"));
  }
  for (const proto::Arm& arm : experiment.arms()) {
    if (const auto why = other_network(job, arm.backend()))
      spdlog::warn("{} may use another network: {}", arm.name(), *why);
  }
}

/// Every rank writes its own part of a checkpoint, and rank 0 must find them all. Empty if there can be none.
std::string checkpoint_folder(const std::string& out, const proto::Results& results, Crew* crew) {
  const auto needs_one = [&](const proto::Trial& trial) { return has_checkpoints(results.experiment(), trial); };
  if (crew == nullptr || std::ranges::none_of(results.plan(), needs_one) || is_shared(*crew, out)) return out;
  spdlog::warn("not every rank sees {}, so there are no checkpoints: --resume keeps whole trials only", in_quotes(out));
  return "";
}

bool direct_experiment(const Options& options, Crew* crew) {
  const JobLayout* job = crew != nullptr ? &crew->layout() : nullptr;
  const bool resuming = resumes(options);
  Registry registry = standard_registry();
  proto::Results results = plan_experiment(options, registry, save_path(options), job);
  warn_of_idle_gpus(options, results.experiment());
  const std::string data = preflight(results, registry, job);
  if (crew != nullptr) {
    prepare_crew(*crew, results, registry);
    warn_of_job(*job, results.experiment());
  }
  const std::string out = options.path("--out", fresh_results_path(options.command));
  check_save_path(save_path(options), out, results);
  const ResultsFolder folder = resuming ? ResultsFolder::reopen(out) : ResultsFolder(out, options.has("--overwrite"));
  if (resuming) {
    proto::Results earlier = resume(results, out);
    require_same_job(earlier.job(), results.job());
    results = std::move(earlier);
  }
  announce(results, data);
  if (results.trials_size() == results.plan_size()) folder.write(results);  // a kill may have come between its files

  conduct(
      results, registry, [&](const proto::Results& so_far) { folder.write(so_far); },
      checkpoint_folder(out, results, crew), crew);
  if (results.trials().empty()) return false;

  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
  for (const proto::TrialResult& result : results.trials()) {
    if (result.trial().save().empty() || result.status() != proto::TrialResult::OK) continue;
    spdlog::info("weights: {} (from {} at {})", result.trial().save(), result.trial().arm(),
                 counted(result.trial().workers(), "worker"));
  }
  spdlog::info("chart: {}/chart.svg, beside report.html, results.json, results.csv{} and pairs.csv", folder.path(),
               is_train(results.experiment()) ? ", epochs.csv" : "");
  if (crew != nullptr && crew->breakdown()) spdlog::info("to go on, start the job again with --resume --out {}", out);
  return is_complete(results);
}

}  // namespace

bool run_experiment(const Options& options) {
  return run_jointly(options, [&](Crew* crew) { return direct_experiment(options, crew); });
}

}  // namespace lockstep
