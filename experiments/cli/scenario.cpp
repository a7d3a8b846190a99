#include "experiments/cli/scenario.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "experiments/cli/config.h"
#include "experiments/cli/planning.h"
#include "experiments/cli/recording.h"
#include "experiments/cli/replay_options.h"
#include "worker/replay/profile.h"

namespace lockstep {

Scenario::Scenario(const Options& typed, const Basis& basis, Registry& registry)
    : typed_(typed), basis_(basis), registry_(registry), options_(typed) {
  for (const std::string name : {"--resume", "--trace", "--save"}) {
    if (typed.has(name)) throw InputError(name + " has no meaning for a prediction");
  }
  if (basis.run() != nullptr) options_ = overlay(typed, options_of(basis.run()->experiment()));
  const auto* log = basis.log();
  if (log != nullptr && log->hosts > 0 && (log->hosts > 1 || typed.has("--link")) && !typed.has("--cluster")) {
    options_.given.emplace("--workers-per-host", std::to_string((log->ranks + log->hosts - 1) / log->hosts));
  }
  if (basis.empty() && !typed.has_any({"--link", "--host-link", "--cluster", "--copy-rate"})) {
    throw InputError("describe the cluster, as in --link 10Gbit/s or --cluster p2.8xlarge; or give --calibrate");
  }
  if (!basis.name.empty()) options_.given["--calibrate"] = basis.name;
  options_.command = "predict";
  options_.given["--no-emulate"];
  for (const char* name : {"--shrink", "--slowdown", "--steps", "--warmup", "--repeats"}) options_.given.erase(name);
}

proto::Results Scenario::plan(const std::string& link, const std::string& replay) {
  Options one = options_;
  if (!link.empty()) one.given["--link"] = link;
  one.given["--replay"] = replay.empty() ? "1s" : replay;  // a stand-in for compute that comes from elsewhere
  if (replay.empty()) {
    for (const char* name : {"--engine", "--precision", "--cuda-graphs", "--threads", "--data"}) one.given.erase(name);
  }
  if (!one.has("--workers")) one.given["--workers"] = "1";
  proto::Results results = plan_experiment(one, registry_);
  proto::Experiment& experiment = *results.mutable_experiment();
  const bool is_timed_elsewhere = replay.empty() || (basis_.table() != nullptr && names_profile(replay));
  if (!compute_ || !is_timed_elsewhere) return results;

  if (replay.empty()) {
    *experiment.mutable_replay()->mutable_profile() = compute_->profile();
    experiment.mutable_replay()->set_estimated(compute_->estimated());
    if (!typed_.has("--jitter")) experiment.mutable_replay()->set_jitter(compute_->jitter());
    if (!typed_.has("--straggler") && compute_->has_straggler()) {
      *experiment.mutable_replay()->mutable_straggler() = compute_->straggler();
    }
    experiment.mutable_work()->set_model(compute_->profile().model());
    if (basis_.run() != nullptr || basis_.profile) {
      experiment.mutable_work()->set_image_size(basis_.run() != nullptr ? basis_.run()->experiment().work().image_size()
                                                                        : 0);
      experiment.mutable_work()->set_classes(basis_.run() != nullptr ? basis_.run()->experiment().work().classes() : 0);
    }
  } else {
    time_by_table(experiment);
  }
  return results;
}

void Scenario::time_by_table(proto::Experiment& experiment) const {
  const std::uint32_t batch = batch_of(experiment.work(), 1);
  const double images_per_s = basis_.table()->front().images_per_s;
  proto::Profile& profile = *experiment.mutable_replay()->mutable_profile();
  predict::retime(profile, batch / images_per_s, batch);
  profile.set_source(fmt::format("the table's one worker, at {:g} images/s", images_per_s));
  experiment.mutable_replay()->set_estimated(false);
  try {
    require_replayable(profile);
  } catch (const InputError&) {
    basis_.refuse("one worker's step would take over an hour");
  }
}

void Scenario::find_compute(const std::string& link, const std::string& replay) {
  if (basis_.table() != nullptr) {
    if (basis_.table()->front().workers != 1) basis_.refuse("it needs a row for 1 worker, which gives the step time");
    proto::Experiment experiment = plan(link, replay).experiment();
    if (basis_.profile) *experiment.mutable_replay()->mutable_profile() = *basis_.profile;
    time_by_table(experiment);
    compute_ = experiment.replay();
  } else if (basis_.is_run_with_model()) {
    const proto::Work& work = basis_.run()->experiment().work();
    if (!replay.empty()) {
      if (work.image_size() == 0 || names_profile(replay) || typed_.has("--model")) return;
      options_.given.insert({{"--model", work.model()},
                             {"--image-size", std::to_string(work.image_size())},
                             {"--classes", std::to_string(work.classes())}});
      return;
    }
    if (typed_.word("--model", work.model()) != work.model() || typed_.has_any({"--image-size", "--classes"})) {
      basis_.refuse(
          fmt::format("it gives only the compute of {}; for another model, give --replay", in_quotes(work.model())));
    }
    options_.given.erase("--model");
    compute_ = basis_.blaming([&] { return predict::replay_of(*basis_.run()); });
  } else if (replay.empty()) {
    plan(link, replay);  // mistakes are refused before the wait
    spdlog::info("timing the model on this machine, since there is no --replay");
    proto::Profile& profile = *compute_.emplace().mutable_profile() = record_here(typed_);
    profile.set_source("this machine, " + profile.source());
  }
}

}  // namespace lockstep
