#include "experiments/cli/question.h"

#include <filesystem>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/fitting.h"
#include "experiments/cli/scenario.h"
#include "experiments/director/plan.h"
#include "experiments/director/sketches.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

constexpr std::size_t kLongestList = 12;

/// One empty item if the option is not given.
std::vector<std::string> list_of(const Options& options, const std::string& name) {
  std::error_code unreadable;
  if (!options.has(name) || std::filesystem::exists(options.text(name), unreadable)) return {options.text(name)};
  std::vector<std::string> items = split(options.text(name), ',');
  if (std::ranges::count(items, "") > 0) throw InputError(name + " has an empty item");
  if (items.size() > kLongestList) throw InputError(fmt::format("{} may list at most {}", name, kLongestList));
  return items;
}

double parse_speedup(std::string text) {
  if (text.empty()) return 1;
  for (const std::string_view times : {"x", "X", "×"}) {
    if (text.ends_with(times)) text.resize(text.size() - times.size());
  }
  return parse_number("--speedup", text, 0.01, 1000);
}

/// Predicts the scenario once for each link and compute that the options list.
class Question {
 public:
  Question(const Options& typed, const Basis& basis) : typed_(typed), basis_(basis) {}

  proto::Results answer() {
    const Options& options = scenario_.options();
    const std::vector<std::string> links = list_of(options, "--link");
    const std::vector<std::string> replays = list_of(options, "--replay");
    const std::vector<std::string> speedups = list_of(options, "--speedup");
    if (replays.size() * speedups.size() > kLongestList) {
      throw InputError(fmt::format("--replay and --speedup may make at most {} pairs", kLongestList));
    }
    for (const std::string& speedup : speedups) parse_speedup(speedup);  // before any wait
    target_efficiency_ = parse_fraction("--target-efficiency", options.text("--target-efficiency", "0"), 1);
    if (options.has("--target-efficiency") && target_efficiency_ == 0) {
      throw InputError("--target-efficiency must be above 0, such as 0.9 or 90%");
    }
    scenario_.find_compute(links.front(), replays.front());
    fitting_.fit(scenario_.plan(links.front(), replays.front()).experiment(), scenario_.compute(), predictor_,
                 registry_);
    proto::Forecast record = fitting_.calibration().record;

    std::vector<proto::Results> variants;
    for (const std::string& replay : replays) {
      for (const std::string& speedup : speedups) {
        const double factor = parse_speedup(speedup);
        const std::string name = speedups.size() == 1 && factor == 1 ? replay : fmt::format("{} {:g}×", replay, factor);
        record.add_computes(printable(trim(name)));
        for (const std::string& link : links) variants.push_back(predict_one(link, replay, factor));
      }
    }
    proto::Results results = variants.front();
    proto::Forecast& forecast = *results.mutable_forecast() = record;
    if (variants.size() > 1) forecast.mutable_variants()->Add(variants.begin(), variants.end());
    if (fitting_.extends_run()) *forecast.mutable_extended() = *basis_.run();
    return results;
  }

 private:
  void choose_workers(proto::Experiment& experiment) const {
    auto& workers = *experiment.mutable_workers();
    if (!typed_.has("--workers")) {
      std::uint32_t seen = 1;
      for (const proto::Forecast::Point& point : fitting_.calibration().record.points())
        seen = std::max(seen, point.workers());
      const std::uint32_t most = std::min(std::max(16 * std::max(experiment.workers_per_host(), 4U), 8 * seen), 1024U);
      for (std::uint32_t count = 2; count <= most; count *= 2) {
        if (experiment.work().global_batch() % count == 0) workers.Add(count);
      }
    }
    if (!typed_.has("--workers") && workers.size() == 1)
      throw InputError("give the --workers that --global-batch divides among");
    if (experiment.replay().straggler().rank() >= *workers.rbegin())
      throw InputError("the straggler's rank is beyond --workers");
    if (!fitting_.extends_run()) return;
    const auto was_run = [&](std::uint32_t count) {
      return std::ranges::count(basis_.run()->experiment().workers(), count) > 0;
    };
    if (!std::ranges::all_of(workers, was_run))
      workers.erase(std::remove_if(workers.begin(), workers.end(), was_run), workers.end());
  }

  void require_link(const proto::Experiment& experiment, const std::vector<proto::Trial>& trials) const {
    if (experiment.links().link_rate() > 0 || fitting_.calibration().values.contains(predict::Unknown::link)) return;
    const auto needs_it = [&](const proto::Trial& trial) {
      return ranks_of(trial) > 1 && spans_hosts(experiment, trial);
    };
    if (std::ranges::none_of(trials, needs_it)) return;
    throw InputError("the calibration says nothing of the link between hosts: give it, as in --link 10Gbit/s");
  }

  proto::Results predict_one(const std::string& link, const std::string& replay, double speedup) {
    proto::Results results = scenario_.plan(link, replay);
    results.set_origin("predicted");
    results.clear_libraries();
    proto::Experiment& experiment = *results.mutable_experiment();
    fitting_.apply(experiment);
    if (speedup != 1) {
      proto::Profile& profile = *experiment.mutable_replay()->mutable_profile();
      predict::retime(profile, compute_time(profile, profile.batch()).count() / speedup, profile.batch());
      profile.set_source(fmt::format("{}, made {:g} times as fast", profile.source(), speedup));
    }
    experiment.set_target_efficiency(target_efficiency_);
    experiment.set_warmup(0);
    experiment.set_steps(1);
    experiment.set_repeats(1);
    choose_workers(experiment);
    const std::vector<proto::Trial> trials = plan_trials(experiment, registry_, "");
    require_link(experiment, trials);
    results.mutable_plan()->Assign(trials.begin(), trials.end());
    results.clear_sketches();
    add_sketches(results, registry_);
    predictor_.predict(results);
    return results;
  }

  const Options& typed_;
  const Basis& basis_;
  Registry registry_ = predict::modelled_registry();
  predict::Predictor predictor_{registry_};
  Scenario scenario_{typed_, basis_, registry_};
  Fitting fitting_{typed_, basis_};
  double target_efficiency_ = 0;
};

}  // namespace

proto::Results answer(const Options& options, const Basis& basis) { return Question(options, basis).answer(); }

}  // namespace lockstep
