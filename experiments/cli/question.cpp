#include "experiments/cli/question.h"

#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/conduct.h"
#include "experiments/cli/config.h"
#include "experiments/cli/recording.h"
#include "experiments/cli/replay_options.h"
#include "experiments/director/plan.h"
#include "experiments/director/sketches.h"
#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

using predict::Unknown;
using Table = std::vector<Throughput>;

constexpr std::size_t kLongestList = 12;
constexpr std::array kUnknowns{Unknown::link,    Unknown::host_link,    Unknown::copy_rate,
                               Unknown::latency, Unknown::host_latency, Unknown::jitter};

bool has_any(const Options& options, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* name) { return options.has(name); });
}

/// One empty item if the option is not given.
std::vector<std::string> list_of(const Options& options, const std::string& name) {
  std::error_code unreadable;
  if (!options.has(name) || std::filesystem::exists(options.text(name), unreadable)) return {options.text(name)};
  std::vector<std::string> items = split(options.text(name), ',');
  if (std::ranges::count(items, "") > 0) throw InputError(name + " has an empty item");
  if (items.size() > kLongestList) throw InputError(fmt::format("{} may list at most {}", name, kLongestList));
  return items;
}

class Question {
 public:
  Question(const Options& typed, const Basis& basis)
      : typed_(typed), options_(typed), basis_(basis), run_(std::get_if<proto::Results>(&basis.figures)) {
    for (const std::string name : {"--resume", "--trace", "--save"}) {
      if (typed.has(name)) throw InputError(name + " has no meaning for a prediction");
    }
    if (run_ != nullptr) options_ = overlay(typed, options_of(run_->experiment()));
    const auto* log = std::get_if<NcclLog>(&basis.figures);
    if (log != nullptr && log->hosts > 0 && (log->hosts > 1 || typed.has("--link")) && !typed.has("--cluster")) {
      options_.given.emplace("--workers-per-host", std::to_string((log->ranks + log->hosts - 1) / log->hosts));
    }
    if (std::holds_alternative<std::monostate>(basis.figures) &&
        !has_any(typed, {"--link", "--host-link", "--cluster", "--copy-rate"})) {
      throw InputError("describe the cluster, as in --link 10Gbit/s or --cluster p2.8xlarge; or give --calibrate");
    }
    if (!basis.name.empty()) options_.given["--calibrate"] = basis.name;
    options_.command = "predict";
    options_.given["--no-emulate"];
    for (const char* name : {"--shrink", "--slowdown", "--steps", "--warmup", "--repeats"}) options_.given.erase(name);
  }

  proto::Results answer() {
    const std::vector<std::string> links = list_of(options_, "--link");
    const std::vector<std::string> replays = list_of(options_, "--replay");
    const std::vector<std::string> speedups = list_of(options_, "--speedup");
    if (replays.size() * speedups.size() > kLongestList) {
      throw InputError(fmt::format("--replay and --speedup may make at most {} pairs", kLongestList));
    }
    const auto* table = std::get_if<Table>(&basis_.figures);
    if (table != nullptr && table->front().workers != 1)
      refuse_basis("it needs a row for 1 worker, which gives the step time");
    for (const std::string& speedup : speedups) parse_speedup(speedup);  // before any wait
    target_efficiency_ = parse_fraction("--target-efficiency", options_.text("--target-efficiency", "0"), 1);
    if (options_.has("--target-efficiency") && target_efficiency_ == 0) {
      throw InputError("--target-efficiency must be above 0, such as 0.9 or 90%");
    }
    find_compute(links.front(), replays.front());
    calibrate(links.front(), replays.front());

    std::vector<proto::Results> variants;
    for (const std::string& replay : replays) {
      for (const std::string& speedup : speedups) {
        const double factor = parse_speedup(speedup);
        const std::string name = speedups.size() == 1 && factor == 1 ? replay : fmt::format("{} {:g}×", replay, factor);
        calibration_.record.add_computes(printable(trim(name)));
        for (const std::string& link : links) variants.push_back(predict_one(link, replay, factor));
      }
    }
    proto::Results results = variants.front();
    proto::Forecast& forecast = *results.mutable_forecast() = calibration_.record;
    if (variants.size() > 1) forecast.mutable_variants()->Add(variants.begin(), variants.end());
    if (extends_) *forecast.mutable_extended() = *run_;
    return results;
  }

 private:
  static double parse_speedup(std::string text) {
    if (text.empty()) return 1;
    for (const std::string_view times : {"x", "X", "×"}) {
      if (text.ends_with(times)) text.resize(text.size() - times.size());
    }
    return parse_number("--speedup", text, 0.01, 1000);
  }

  [[noreturn]] void refuse_basis(const std::string& why) const {
    throw InputError(fmt::format("cannot calibrate on {}: {}", basis_.name, why));
  }

  /// As the options say, with a stand-in for compute that comes from elsewhere.
  proto::Results plan(const std::string& link, const std::string& replay) {
    Options one = options_;
    if (!link.empty()) one.given["--link"] = link;
    one.given["--replay"] = replay.empty() ? "1s" : replay;
    if (replay.empty()) {
      for (const char* name : {"--engine", "--precision", "--cuda-graphs", "--threads", "--data"})
        one.given.erase(name);
    }
    if (!one.has("--workers")) one.given["--workers"] = "1";
    proto::Results results = plan_experiment(one, registry_);
    proto::Experiment& experiment = *results.mutable_experiment();
    if (!compute_ || (!replay.empty() && !(is_table() && names_profile(replay)))) return results;

    if (replay.empty()) {
      *experiment.mutable_replay()->mutable_profile() = compute_->profile();
      experiment.mutable_replay()->set_estimated(compute_->estimated());
      if (!typed_.has("--jitter")) experiment.mutable_replay()->set_jitter(compute_->jitter());
      if (!typed_.has("--straggler") && compute_->has_straggler()) {
        *experiment.mutable_replay()->mutable_straggler() = compute_->straggler();
      }
      experiment.mutable_work()->set_model(compute_->profile().model());
      if (run_ != nullptr || basis_.profile) {
        experiment.mutable_work()->set_image_size(run_ != nullptr ? run_->experiment().work().image_size() : 0);
        experiment.mutable_work()->set_classes(run_ != nullptr ? run_->experiment().work().classes() : 0);
      }
    } else {
      time_by_table(experiment);
    }
    return results;
  }

  [[nodiscard]] bool is_table() const { return std::holds_alternative<Table>(basis_.figures); }

  void time_by_table(proto::Experiment& experiment) const {
    const std::uint32_t batch = std::max(experiment.work().batch(), experiment.work().global_batch());
    const double images_per_s = std::get<Table>(basis_.figures).front().images_per_s;
    proto::Profile& profile = *experiment.mutable_replay()->mutable_profile();
    predict::retime(profile, batch / images_per_s, batch);
    profile.set_source(fmt::format("the table's one worker, at {:g} images/s", images_per_s));
    experiment.mutable_replay()->set_estimated(false);
    try {
      require_replayable(profile);
    } catch (const InputError&) {
      refuse_basis("one worker's step would take over an hour");
    }
  }

  /// Where --replay does not give it.
  void find_compute(const std::string& link, const std::string& replay) {
    if (is_table()) {
      proto::Experiment experiment = plan(link, replay).experiment();
      if (basis_.profile) *experiment.mutable_replay()->mutable_profile() = *basis_.profile;
      time_by_table(experiment);
      compute_ = experiment.replay();
    } else if (run_ != nullptr && !is_exchange(run_->experiment())) {
      const proto::Work& work = run_->experiment().work();
      if (!replay.empty()) {
        if (work.image_size() == 0 || names_profile(replay) || typed_.has("--model")) return;
        options_.given.insert({{"--model", work.model()},
                               {"--image-size", std::to_string(work.image_size())},
                               {"--classes", std::to_string(work.classes())}});
        return;
      }
      if (typed_.word("--model", work.model()) != work.model() || has_any(typed_, {"--image-size", "--classes"})) {
        refuse_basis(
            fmt::format("it gives only the compute of {}; for another model, give --replay", in_quotes(work.model())));
      }
      options_.given.erase("--model");
      compute_ = in_basis([&] { return predict::replay_of(*run_); });
    } else if (replay.empty()) {
      plan(link, replay);  // mistakes are refused before the wait
      spdlog::info("timing the model on this machine, since there is no --replay");
      proto::Profile& profile = *compute_.emplace().mutable_profile() = record_here(typed_);
      profile.set_source("this machine, " + profile.source());
    }
  }

  template <class Work>
  std::invoke_result_t<Work> in_basis(const Work& work) const try {
    return work();
  } catch (const InputError& error) {
    refuse_basis(error.what());
  }

  predict::Evidence gather_evidence(proto::Experiment experiment) {
    if (run_ != nullptr) return predict::evidence_of(*run_);
    if (const auto* log = std::get_if<NcclLog>(&basis_.figures)) {
      const proto::Profile& profile = experiment.replay().profile();
      const Arm first = resolve_arm(experiment.arms(0), registry_);
      const std::size_t buckets = plan_buckets(profile, first.settings.bytes("bucket")).size();
      const std::size_t bucket_bytes = total_elements(profile) * element_bytes(first.settings.wire()) / buckets;
      const std::uint32_t per_host =
          log->hosts > 0 ? (log->ranks + log->hosts - 1) / log->hosts : experiment.workers_per_host();
      return predict::evidence_of(*log, per_host, static_cast<double>(bucket_bytes), registry_);
    }
    std::set<Unknown> known;
    for (const Unknown unknown : kUnknowns) {
      if (typed_.has(predict::option_of(unknown))) known.insert(unknown);
    }
    if (experiment.links().link_rate() > 0) known.insert(Unknown::link);
    *experiment.mutable_replay() = *compute_;
    forget_guesses(experiment);
    return predict::evidence_of(std::get<Table>(basis_.figures), experiment, known, registry_);
  }

  /// Whether it holds for the prediction, whatever is fitted. A run has a cluster of its own, so another is a question.
  [[nodiscard]] bool is_given(Unknown unknown) const {
    return typed_.has(predict::option_of(unknown)) ||
           (run_ != nullptr && typed_.has("--cluster") && unknown != Unknown::jitter);
  }

  /// A cluster file's in-host rate gives way to what is fitted.
  void forget_guesses(proto::Experiment& experiment) const {
    if (run_ != nullptr || typed_.has("--host-link") || experiment.workers_per_host() == 1) return;
    experiment.mutable_links()->clear_host_link_rate();
  }

  void calibrate(const std::string& link, const std::string& replay) {
    if (std::holds_alternative<std::monostate>(basis_.figures)) return;
    const proto::Experiment experiment = plan(link, replay).experiment();
    calibration_ = in_basis([&] {
      predict::Evidence evidence = gather_evidence(experiment);
      evidence.source = basis_.name;
      return predict::calibrate(std::move(evidence), predictor_);
    });
    if (run_ != nullptr && !is_exchange(run_->experiment()) && !is_given(Unknown::jitter)) {
      calibration_.values[Unknown::jitter] = predict::replay_of(*run_).jitter();
    }
    if (typed_.has("--cluster") && !is_given(Unknown::link) && calibration_.values.contains(Unknown::link)) {
      calibration_.record.add_notes("The fitted link replaces that of --cluster.");
    }
    for (const auto& [unknown, value] : calibration_.values) {
      if (!is_given(unknown)) continue;
      calibration_.record.add_notes(
          fmt::format("The prediction has the {} that was given, not the fitted one.", predict::option_of(unknown)));
    }
    extends_ = run_ != nullptr && !is_exchange(run_->experiment()) && is_same_set_up(experiment);
  }

  /// Whether nothing but the worker counts departs from the run.
  [[nodiscard]] bool is_same_set_up(const proto::Experiment& experiment) const {
    const proto::Experiment& run = run_->experiment();
    const auto is_alike = [](const proto::Arm& first, const proto::Arm& second) {
      return first.name() == second.name() && std::ranges::all_of(second.settings(), [&](const auto& setting) {
               return first.settings().contains(setting.first) && first.settings().at(setting.first) == setting.second;
             });
    };
    const bool departs =
        has_any(typed_, {"--replay", "--speedup", "--straggler", "--cluster", "--sum-rate"}) ||
        std::ranges::any_of(kUnknowns, [&](Unknown each) { return typed_.has(predict::option_of(each)); });
    const bool goes_further = !typed_.has("--workers") || !std::ranges::includes(run.workers(), experiment.workers());
    return !departs && goes_further && std::ranges::equal(experiment.arms(), run.arms(), is_alike) &&
           experiment.workers_per_host() == run.workers_per_host() && experiment.work().batch() == run.work().batch() &&
           experiment.work().global_batch() == run.work().global_batch();
  }

  void choose_workers(proto::Experiment& experiment) const {
    auto& workers = *experiment.mutable_workers();
    if (!typed_.has("--workers")) {
      std::uint32_t seen = 1;
      for (const proto::Forecast::Point& point : calibration_.record.points()) seen = std::max(seen, point.workers());
      const std::uint32_t most = std::min(std::max(16 * std::max(experiment.workers_per_host(), 4U), 8 * seen), 1024U);
      for (std::uint32_t count = 2; count <= most; count *= 2) {
        if (experiment.work().global_batch() % count == 0) workers.Add(count);
      }
    }
    if (!typed_.has("--workers") && workers.size() == 1)
      throw InputError("give the --workers that --global-batch divides among");
    if (experiment.replay().straggler().rank() >= *workers.rbegin())
      throw InputError("the straggler's rank is beyond --workers");
    const bool spans_hosts = experiment.workers_per_host() > 0 && *workers.rbegin() > experiment.workers_per_host();
    if (spans_hosts && experiment.links().link_rate() == 0 && !calibration_.values.contains(Unknown::link)) {
      throw InputError("the calibration says nothing of the link between hosts: give it, as in --link 10Gbit/s");
    }
    if (!extends_) return;
    const auto was_run = [&](std::uint32_t count) {
      return std::ranges::count(run_->experiment().workers(), count) > 0;
    };
    if (!std::ranges::all_of(workers, was_run))
      workers.erase(std::remove_if(workers.begin(), workers.end(), was_run), workers.end());
  }

  proto::Results predict_one(const std::string& link, const std::string& replay, double speedup) {
    proto::Results results = plan(link, replay);
    results.set_origin("predicted");
    results.clear_libraries();
    proto::Experiment& experiment = *results.mutable_experiment();
    const auto& fitted = calibration_.values;
    if (fitted.contains(Unknown::copy_rate)) forget_guesses(experiment);
    for (const auto& [unknown, value] : fitted) {
      if (!is_given(unknown)) predict::set_value(unknown, value, experiment);
    }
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
    results.mutable_plan()->Assign(trials.begin(), trials.end());
    results.clear_sketches();
    add_sketches(results, registry_);
    predictor_.predict(results);
    return results;
  }

  const Options& typed_;
  Options options_;  ///< with what the basis adds
  const Basis& basis_;
  const proto::Results* run_;
  Registry registry_ = predict::modelled_registry();
  predict::Predictor predictor_{registry_};
  std::optional<proto::Replay> compute_;
  predict::Calibration calibration_;
  double target_efficiency_ = 0;
  bool extends_ = false;
};

}  // namespace

proto::Results answer(const Options& options, const Basis& basis) { return Question(options, basis).answer(); }

}  // namespace lockstep
