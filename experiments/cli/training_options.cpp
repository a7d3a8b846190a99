#include "experiments/cli/training_options.h"

#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/interpret.h"
#include "experiments/rank/catalogue.h"
#include "proto/traits.h"
#include "worker/formats/safetensors.h"
#include "worker/model/models.h"

namespace lockstep {
namespace {

std::string choose(const Options& options, const std::string& name, const std::array<const char*, 3>& choices,
                   const std::string& fallback = "none") {
  return Setting::choice(name, fallback, {choices.begin(), choices.end()}, "").normalise(options.text(name, fallback));
}

/// The outputs of the last layer in the weights. 0 if they lack it, which loading them reports.
std::int64_t classes_of_weights(const proto::Work& work) {
  if (work.weights().empty()) return 0;
  const Graph graph = build_model(work.model(), static_cast<int>(work.image_size()), 2);
  const safetensors::Reader reader{InputFile(work.weights())};
  const auto last = reader.tensors().find(graph.parameters.front().name);
  return last == reader.tensors().end() || last->second.shape.empty() ? 0 : last->second.shape.front();
}

/// Weights may know more classes than the data shows, as ImageNet's do beside a few of its batches.
std::uint32_t usual_classes(const proto::Work& work) {
  const std::optional<int> in_data = count_classes(work.data());
  const std::int64_t in_weights = classes_of_weights(work);
  if (!in_data) return in_weights >= 2 ? std::min<std::int64_t>(in_weights, kMaxClasses) : 1000;
  return std::clamp<std::int64_t>(in_weights, std::max(*in_data, 2), std::max(*in_data, kMaxClasses));
}

void read_rate_recipe(const Options& options, proto::Sgd& sgd) {
  const RateRecipe usual;
  sgd.set_lr_scaling(choose(options, "--lr-scaling", kScalingNames));
  sgd.set_lr_base_batch(options.count("--lr-base-batch", usual.base_batch, 1, UINT32_MAX));
  sgd.set_lr_warmup(parse_number("--lr-warmup", options.text("--lr-warmup", "0"), 0, kMostSteps));
  sgd.set_lr_decay(choose(options, "--lr-decay", kDecayNames, options.has("--lr-decay-epochs") ? "step" : "none"));
  if (sgd.lr_decay() != "step") {
    for (const std::string name : {"--lr-decay-epochs", "--lr-decay-factor"}) {
      if (options.has(name)) throw InputError(name + " is only for --lr-decay step");
    }
    return;
  }
  if (!options.has("--lr-decay-epochs")) throw InputError("--lr-decay step needs --lr-decay-epochs, such as 30,60,80");
  for (const std::string& part : split(options.text("--lr-decay-epochs"), ',')) {
    sgd.add_lr_decay_epochs(parse_number("each of --lr-decay-epochs", part, 0, kMostSteps));
  }
  sgd.set_lr_decay_factor(parse_number("--lr-decay-factor", options.text("--lr-decay-factor", "0.1"), 0, 1));
}

std::uint32_t read_epochs(const Options& options, proto::Experiment& experiment) {
  const proto::Work& work = experiment.work();
  if (work.training_samples() == 0) throw InputError("synthetic data has no epochs: give --data, or --steps");
  experiment.set_epochs(options.count("--epochs", 0, 1, kMostSteps));
  const auto steps_at = [&](std::uint32_t workers) {
    return experiment.epochs() * (work.training_samples() / global_batch_of(work, workers));
  };
  if (const std::uint64_t most = steps_at(experiment.workers(0)); most > kMostSteps) {
    throw InputError(
        fmt::format("--epochs {} makes {} steps, and a trial has at most {}", experiment.epochs(), most, kMostSteps));
  }
  return steps_at(*experiment.workers().rbegin());
}

void read_target(const Options& options, std::uint32_t fewest_steps, proto::Experiment& experiment) {
  if (!options.has("--target-accuracy")) return;
  const proto::Work& work = experiment.work();
  experiment.set_target_accuracy(parse_fraction("--target-accuracy", options.text("--target-accuracy"), 1));
  if (experiment.target_accuracy() == 0) throw InputError("--target-accuracy must be above 0, as 0.9 or 90% is");
  if (work.validation_samples() == 0) throw InputError("--target-accuracy needs --data with a validation set");
  const std::uint64_t longest_epoch = work.training_samples() / global_batch_of(work, experiment.workers(0));
  if (experiment.epochs() == 0 && fewest_steps < longest_epoch) {
    throw InputError(fmt::format("--target-accuracy is tested after each epoch, which takes {} steps", longest_epoch));
  }
}

}  // namespace

void read_data(const Options& options, proto::Experiment& experiment) {
  proto::Work& work = *experiment.mutable_work();
  const bool synthetic = options.word("--data", "synthetic") == "synthetic";
  work.set_data(synthetic ? "synthetic" : options.path("--data"));
  std::error_code unreadable;
  if (!synthetic && work.data().find_first_of("/.") == std::string::npos &&
      !std::filesystem::exists(work.data(), unreadable)) {
    throw InputError(unknown_name("--data", work.data(), {"synthetic"}) + "; or give the path of a file or folder");
  }
  work.set_classes(options.has("--classes") ? options.count("--classes", 0, 2, kMaxClasses) : usual_classes(work));
  const auto usual = static_cast<std::size_t>(usual_augmentation(work.data()));
  work.set_augment(choose(options, "--augment", kAugmentationNames, kAugmentationNames.at(usual)));
}

void read_optimizer(const Options& options, proto::Sgd& sgd) {
  sgd.set_lr(parse_number("--lr", options.text("--lr", "0.01"), 0, 1e30));
  sgd.set_momentum(parse_number("--momentum", options.text("--momentum", "0.9"), 0, 1));
  sgd.set_weight_decay(parse_number("--weight-decay", options.text("--weight-decay", "0.0001"), 0, 1e3));
  sgd.set_nesterov(options.has("--nesterov"));
  sgd.set_no_bn_decay(options.has("--no-bn-decay"));
  if (sgd.lr() == 0) throw InputError("--lr must be above 0, or no update could be checked");
  if (sgd.nesterov() && sgd.momentum() == 0) throw InputError("--nesterov needs a --momentum above 0");
  if (options.command == "train") read_rate_recipe(options, sgd);
}

std::uint32_t read_course(const Options& options, proto::Experiment& experiment) {
  if (options.has("--epochs") && options.has("--steps")) throw InputError("give --epochs or --steps, not both");
  if (!options.has("--epochs") && !options.has("--steps")) {
    throw InputError("train needs --steps or --epochs, such as --epochs 5");
  }
  const auto data = data_of(experiment);
  data->require_batches(global_batch_of(experiment.work(), *experiment.workers().rbegin()), 1);
  experiment.mutable_work()->set_training_samples(data->training_samples());
  experiment.mutable_work()->set_validation_samples(data->validation_samples());
  const std::uint32_t fewest_steps =
      options.has("--epochs") ? read_epochs(options, experiment) : options.count("--steps", 0, 1, kMostSteps);
  read_target(options, fewest_steps, experiment);
  return fewest_steps;
}

}  // namespace lockstep
