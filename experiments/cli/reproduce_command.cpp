#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/config.h"
#include "experiments/cli/joint.h"
#include "experiments/cli/planning.h"
#include "experiments/cli/question.h"
#include "experiments/director/conduct.h"
#include "experiments/director/preflight.h"
#include "experiments/director/results_folder.h"
#include "experiments/emulation/emulator.h"
#include "experiments/presets/mxnet.h"
#include "experiments/presets/presets.h"
#include "experiments/presets/singa.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/table.h"

namespace lockstep {
namespace {

Options with_preset(const std::string& chart, const std::string& name, Options options) {
  options.command = "compare";
  options.operands.clear();
  if (options.has("--quick")) options.given.insert({{"--workers", "1,2,4,8,16,32"}, {"--repeats", "1"}});
  return overlay(options, parse_config(presets_in(chart).at(name), config_keys("compare")));
}

/// Results that hold only these experiments, under their own heading.
proto::Results gather(const proto::Reproduction& chart, const std::vector<proto::Results>& experiments) {
  proto::Results whole = experiments.front();
  whole.clear_experiment();
  whole.clear_machine();
  whole.clear_libraries();
  whole.clear_plan();
  whole.clear_trials();
  whole.clear_sketches();
  whole.clear_forecast();
  *whole.mutable_reproduction() = chart;
  whole.mutable_reproduction()->mutable_experiments()->Add(experiments.begin(), experiments.end());
  return whole;
}

void print_report(const proto::Results& results) {
  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
}

/// So that two experiments of one arm can share a chart.
void rename_arm(proto::Results& results, const std::string& name) {
  const std::string old = std::exchange(*results.mutable_experiment()->mutable_arms(0)->mutable_name(), name);
  const auto rename = [&](std::string* arm) {
    if (*arm == old) *arm = name;
  };
  for (proto::Trial& trial : *results.mutable_plan()) rename(trial.mutable_arm());
  for (proto::TrialResult& result : *results.mutable_trials()) rename(result.mutable_trial()->mutable_arm());
  for (proto::Sketch& sketch : *results.mutable_sketches()) rename(sketch.mutable_arm());
}

bool reproduce_mxnet(Options options) {
  options.given.erase("--quick");  // it takes a second anyway
  proto::Reproduction chart = mxnet_chart();
  std::vector<proto::Results> experiments;
  for (int index = 0; const proto::Profile& model : mxnet_models()) {
    proto::Reproduction::Series& series = *chart.mutable_series(index++);
    std::vector<Throughput> table;
    for (const proto::Reproduction::Point& point : series.published()) {
      if (point.workers() <= series.fitted_up_to()) table.push_back({point.workers(), point.images_per_s()});
    }
    options.given["--batch"] = std::to_string(model.batch());
    proto::Results& results = experiments.emplace_back(
        answer(with_preset("mxnet", "servers", options), {"the published table of " + series.label(), table, model}));
    series.set_arm("ps for " + series.label());
    rename_arm(results, series.arm());
  }
  const proto::Results whole = gather(chart, experiments);
  const ResultsFolder folder(options.path("--out", fresh_results_path("mxnet")), options.has("--overwrite"));
  folder.write(whole);
  print_report(whole);
  spdlog::info("chart: {}/chart.svg, beside published.csv and the usual results", folder.path());
  return true;
}

bool may_emulate(const Options& options) try {
  if (options.has("--predict")) return false;
  require_emulation_works();
  return true;
} catch (const InputError& error) {
  spdlog::warn("this is a prediction, because {}", error.what());
  return false;
}

bool reproduce_singa(const Options& options) {
  Registry registry = standard_registry();
  const bool emulating = may_emulate(options);
  // A prediction is complete at once, and leaves nothing to conduct.
  const auto prepare = [&](const std::string& name) {
    if (!emulating) return answer(with_preset("singa", name, options));
    proto::Results planned = plan_experiment(with_preset("singa", name, options), registry);
    preflight(planned, registry);
    return planned;
  };
  proto::Results whole = gather(singa_chart(emulating), {prepare("all-reduce"), prepare("servers")});
  std::optional<proto::Results> race;
  if (!options.has("--quick")) race = prepare("fair-race");
  const ResultsFolder folder(options.path("--out", fresh_results_path("singa")), options.has("--overwrite"));
  std::optional<ResultsFolder> race_folder;
  if (race) race_folder.emplace(folder.path() + "/fair-race", options.has("--overwrite"));
  if (std::error_code absent; !race && std::filesystem::exists(folder.path() + "/fair-race", absent)) {
    spdlog::warn("{}/fair-race is from an earlier run, and --quick leaves it as it is", folder.path());
  }

  if (!emulating) folder.write(whole);
  if (!emulating && race) race_folder->write(*race);
  const int parts = whole.reproduction().experiments_size() + (race ? 1 : 0);
  bool complete = true;
  for (int part = 1; proto::Results & experiment : *whole.mutable_reproduction()->mutable_experiments()) {
    spdlog::info("experiment {} of {}: {}", part++, parts, counted(experiment.plan_size(), "trial"));
    if (!conduct(experiment, registry, [&](const proto::Results&) { folder.write(whole); })) return false;
    complete = complete && is_complete(experiment);
  }
  print_report(whole);
  if (race) {
    spdlog::info("experiment {0} of {0}, the fair race: {1}", parts, counted(race->plan_size(), "trial"));
    if (!conduct(*race, registry, [&](const proto::Results& so_far) { race_folder->write(so_far); })) return false;
    fmt::print("\nThe fair race: the same compute for all, and each arm at its best.\n\n");
    print_report(*race);
    spdlog::info("the fair race: {}/chart.svg", race_folder->path());
  }
  spdlog::info("chart: {}/chart.svg, beside report.html, published.csv and the usual results", folder.path());
  return complete && (!race || is_complete(*race));
}

}  // namespace

bool run_reproduce(const Options& options) {
  refuse_launcher(options);
  if (options.operands.size() != 1) throw InputError("name one chart to reproduce: singa or mxnet");
  const std::string chart = lower_case(options.operands[0]);
  if (chart == "singa") return reproduce_singa(options);
  if (chart == "mxnet") return reproduce_mxnet(options);
  throw InputError(unknown_name("chart", options.operands[0], {"singa", "mxnet"}));
}

}  // namespace lockstep
