#include <unistd.h>

#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/transport/transport.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/interpret.h"
#include "experiments/cli/usage.h"
#include "experiments/director/director.h"
#include "experiments/director/interruption.h"
#include "experiments/director/plan.h"
#include "experiments/director/preflight.h"
#include "experiments/director/results_folder.h"
#include "experiments/director/tuning.h"
#include "experiments/launcher/launcher.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/results_store.h"
#include "experiments/report/table.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

/// Through a symbolic link, which the rename would otherwise replace.
std::string save_path(const Options& options) {
  const std::string typed = path_option(options, "--save");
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

/// Those that change what the libraries do.
void record_variables(proto::Machine& machine) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view variable = *entry;
    for (const char* prefix :
         {"CUDA_VISIBLE_", "DNNL_", "GLIBC_TUNABLES=", "GOMP_", "NCCL_", "OMP_", "OMPI_MCA_", "ONEDNN_"}) {
      if (variable.starts_with(prefix)) machine.add_variables(printable(variable));
    }
  }
}

proto::Results plan_experiment(const Options& options, Registry& registry) {
  proto::Results results;
  results.set_format_version(kResultsFormatVersion);
  results.set_lockstep_version(std::string(version()));
  for (const std::string& argument : options.command_line) results.add_command_line(printable(argument));
  results.set_started_at(utc_now("%FT%TZ"));
  results.set_origin("measured");

  *results.mutable_machine() = describe_machine();
  record_variables(*results.mutable_machine());
  *results.mutable_experiment() = interpret(options, results.machine(), registry);
  const auto plan = plan_trials(results.experiment(), registry, save_path(options));
  results.mutable_plan()->Add(plan.begin(), plan.end());

  const auto engine_libraries = make_engine(results.experiment().compute().engine())->library_versions();
  auto& libraries = *results.mutable_libraries();
  libraries.insert(engine_libraries.begin(), engine_libraries.end());
  libraries["ZeroMQ"] = zmq_library_version();
  libraries["compiler"] = __VERSION__;
  for (const proto::Arm& arm : results.experiment().arms()) {
    const auto& used = registry.find(arm.backend()).libraries;
    libraries.insert(used.begin(), used.end());
  }
  return results;
}

/// Someone who has GPUs expects them to be used.
void warn_of_idle_gpus(const Options& options, const proto::Experiment& experiment) {
  if (options.has("--engine") || is_on_gpus(experiment) || access("/dev/nvidiactl", F_OK) != 0) return;
  try {
    make_engine("cudnn");
  } catch (const InputError& error) {
    spdlog::warn("this runs on the processor, because {}", error.what());
  }
}

}  // namespace

bool run_experiment(const Options& options) {
  Registry registry = standard_registry();
  proto::Results results = plan_experiment(options, registry);
  warn_of_idle_gpus(options, results.experiment());
  const std::string data = preflight(results, registry);
  const std::string out = path_option(options, "--out", fresh_results_path(options.command));
  check_save_path(save_path(options), out, results);
  const ResultsFolder folder(out, options.has("--overwrite"));
  spdlog::info("{} of {} steps; {}", counted(results.plan_size(), "trial"),
               results.experiment().warmup() + results.experiment().steps(), data);

  try {
    tune(results, registry, launch_trial);
    direct(results, registry, launch_trial, [&](const proto::Results& so_far) { folder.write(so_far); });
  } catch (const Interrupted& interrupted) {
    spdlog::error("{} after {} of {}", interrupted.what(), results.trials_size(),
                  counted(results.plan_size(), "trial"));
  }
  if (results.trials().empty()) return false;

  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
  for (const proto::TrialResult& result : results.trials()) {
    if (result.trial().save().empty() || result.status() != proto::TrialResult::OK) continue;
    spdlog::info("weights: {} (from {} at {})", result.trial().save(), result.trial().arm(),
                 counted(result.trial().workers(), "worker"));
  }
  spdlog::info("chart: {}/chart.svg, beside results.json, results.csv and pairs.csv", folder.path());
  const auto is_ok = [](const proto::TrialResult& result) { return result.status() == proto::TrialResult::OK; };
  return std::ranges::count_if(results.trials(), is_ok) == results.plan_size();
}

}  // namespace lockstep
