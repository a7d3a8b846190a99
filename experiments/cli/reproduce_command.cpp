#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/conduct.h"
#include "experiments/cli/config.h"
#include "experiments/cli/joint.h"
#include "experiments/director/preflight.h"
#include "experiments/director/results_folder.h"
#include "experiments/presets/presets.h"
#include "experiments/presets/singa.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/table.h"

namespace lockstep {
namespace {

proto::Results plan_preset(const std::string& name, Options options, Registry& registry) {
  options.command = "compare";
  options.operands.clear();
  if (options.has("--quick")) options.given.insert({{"--workers", "1,2,4,8,16,32"}, {"--repeats", "1"}});
  proto::Results planned =
      plan_experiment(overlay(options, parse_config(presets_in("singa").at(name), config_keys("compare"))), registry);
  preflight(planned, registry);
  return planned;
}

/// Results that hold only these experiments, under their own heading.
proto::Results gather(const std::vector<proto::Results>& experiments) {
  proto::Results whole = experiments.front();
  whole.clear_experiment();
  whole.clear_machine();
  whole.clear_libraries();
  whole.clear_plan();
  whole.clear_sketches();
  *whole.mutable_reproduction() = singa_chart();
  whole.mutable_reproduction()->mutable_experiments()->Add(experiments.begin(), experiments.end());
  return whole;
}

void print_report(const proto::Results& results) {
  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
}

}  // namespace

bool run_reproduce(const Options& options) {
  refuse_launcher(options);
  if (options.operands.size() != 1) throw InputError("name one chart to reproduce: singa");
  if (lower_case(options.operands[0]) != "singa")
    throw InputError(unknown_name("chart", options.operands[0], {"singa"}));
  Registry registry = standard_registry();
  proto::Results whole =
      gather({plan_preset("all-reduce", options, registry), plan_preset("servers", options, registry)});
  std::optional<proto::Results> race;
  if (!options.has("--quick")) race = plan_preset("fair-race", options, registry);
  const ResultsFolder folder(options.path("--out", fresh_results_path("singa")), options.has("--overwrite"));
  std::optional<ResultsFolder> race_folder;
  if (race) race_folder.emplace(folder.path() + "/fair-race", options.has("--overwrite"));
  if (std::error_code absent; !race && std::filesystem::exists(folder.path() + "/fair-race", absent)) {
    spdlog::warn("{}/fair-race is from an earlier run, and --quick leaves it as it is", folder.path());
  }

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

}  // namespace lockstep
