#include "experiments/cli/interpret.h"

#include <set>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/exchange/arm.h"
#include "experiments/cli/cluster_options.h"
#include "experiments/cli/job_options.h"
#include "experiments/cli/replay_options.h"
#include "experiments/cli/training_options.h"
#include "experiments/predict/predictor.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"
#include "worker/model/models.h"

namespace lockstep {
namespace {

constexpr std::size_t kMostArms = 16;
constexpr std::size_t kMostSizes = 64;
constexpr std::uint32_t kMostThreads = 1024;
constexpr std::uint32_t kLargestBatch = 1 << 20;
constexpr std::uint32_t kMostRepeats = 1000;

void read_arms(const Options& options, Registry& registry, const JobLayout* job, proto::Experiment& experiment) {
  std::map<std::string, std::string> shared;
  for (const Setting& setting : universal_settings()) {
    const std::string option = "--" + setting.name;
    if (options.has(option)) shared[setting.name] = setting.normalise(options.text(option));
  }
  const char* all_reduce = is_on_gpus(experiment) && !options.has("--share-gpus") ? "nccl" : "ring";
  const std::vector<std::string> typed =
      options.operands.empty() ? std::vector<std::string>{"ps", all_reduce} : options.operands;
  if (typed.size() > kMostArms) throw InputError(fmt::format("at most {} arms, not {}", kMostArms, typed.size()));

  std::map<std::string, int> uses;
  const auto add = [&](const Arm& arm) -> proto::Arm& {
    require_printable("an arm", arm.name);
    proto::Arm& stored = *experiment.add_arms();
    const int use = ++uses[arm.name];
    stored.set_name(use == 1 ? arm.name : fmt::format("{}#{}", arm.name, use));
    stored.set_backend(arm.backend_key);
    stored.mutable_settings()->insert(arm.settings.values.begin(), arm.settings.values.end());
    return stored;
  };
  const Arm control = parse_arm("none", registry, shared);
  bool needs_control = experiment.command() == "compare";
  for (const std::string& text : typed) {
    auto defaults = shared;
    // MPI's shared memory cannot be its default between hosts.
    if (job != nullptr && job->hosts() > 1 && parse_arm(text, registry, shared).backend.launcher)
      defaults["transport"] = "tcp";
    const Arm arm = parse_arm(text, registry, defaults);
    const bool is_control = arm.backend_key == control.backend_key && arm.settings.values == control.settings.values;
    add(arm).set_control(is_control && std::exchange(needs_control, false));
  }
  if (!needs_control) return;
  proto::Arm& added = add(control);
  added.set_control(true);
  added.set_implicit(true);
}

std::set<std::uint32_t> read_workers(const Options& options, const proto::Machine& machine,
                                     const proto::Experiment& experiment) {
  std::set<std::uint32_t> counts;
  if (options.has("--workers")) {
    for (const std::string& part : split(options.text("--workers"), ',')) {
      counts.insert(parse_count("each of --workers", part, 1, most_workers(options)));
    }
    return counts;
  }
  constexpr std::uint32_t kMostOnProcessors = 8;
  std::uint32_t most =
      is_on_gpus(experiment) ? machine.gpus_size() : std::clamp(machine.cores(), 2U, kMostOnProcessors);
  if (experiment.links().emulated() && (options.has("--replay") || is_scalable(experiment))) {
    most = std::clamp(4 * experiment.workers_per_host(), kMostOnProcessors, kMostWorkers);
  }
  if (options.command == "train") return {std::min(2U, most)};
  for (std::uint32_t n = options.command == "exchange" ? 2 : 1; n <= most; n *= 2) counts.insert(n);
  return counts.empty() ? std::set{2U} : counts;  // an exchange takes two, and the lack of a GPU is refused later
}

void read_work(const Options& options, proto::Experiment& experiment) {
  proto::Work& work = *experiment.mutable_work();
  work.set_model(options.word("--model", "resnet50"));
  work.set_image_size(options.count("--image-size", default_image_size(work.model()), 1, kMaxImageSize));
  work.set_weights(options.path("--weights"));
  read_data(options, experiment);
  if (!options.has("--global-batch")) {
    work.set_batch(options.count("--batch", 32, 1, kLargestBatch));
    return;
  }
  if (options.has("--batch")) throw InputError("give --batch or --global-batch, not both");
  work.set_global_batch(options.count("--global-batch", 0, 1, kLargestBatch));
  for (const std::uint32_t workers : experiment.workers()) {
    if (work.global_batch() % workers == 0) continue;
    throw InputError(fmt::format("--global-batch {} does not divide among {} workers", work.global_batch(), workers));
  }
}

void read_sizes(const Options& options, proto::Experiment& experiment) {
  const auto parse = [](const std::string& text) {
    const std::uint64_t bytes = parse_bytes("--bytes", text);
    if (bytes % sizeof(float) != 0)
      throw InputError("--bytes counts whole floats of 4 bytes, so not " + in_quotes(text));
    return bytes;
  };
  std::set<std::uint64_t> sizes;
  for (const std::string& part : split(options.text("--bytes", "102228128"), ',')) {
    const std::size_t dots = part.find("..");
    const std::uint64_t first = parse(part.substr(0, dots));
    const std::uint64_t last = dots == std::string::npos ? first : parse(part.substr(dots + 2));
    if (last < first) throw InputError("a range of --bytes must rise, as 1KiB..256MiB does, unlike " + in_quotes(part));
    for (std::uint64_t size = first; size < last; size = std::max(2 * size, sizeof(float))) sizes.insert(size);
    sizes.insert(last);
  }
  if (sizes.size() > kMostSizes) throw InputError(fmt::format("at most {} sizes, not {}", kMostSizes, sizes.size()));
  experiment.mutable_bytes()->Add(sizes.begin(), sizes.end());
}

void read_engine(const Options& options, const proto::Machine& machine, proto::Experiment& experiment) {
  proto::Compute& compute = *experiment.mutable_compute();
  if (options.has("--replay")) {
    compute.set_engine("replay");
    return;
  }
  const std::string engine = options.word("--engine", "auto");
  if (engine == "replay") throw InputError("say what to replay, as in --replay k80 or --replay 700ms");
  // An emulated exchange is a scale model, in which a GPU's copies would be out of proportion.
  const bool prefers_gpus = !machine.gpus().empty() && !(is_exchange(experiment) && experiment.links().emulated());
  compute.set_engine(engine != "auto" ? engine : prefers_gpus ? "cudnn" : "onednn");
  const std::vector<std::string> precisions = make_engine(compute.engine())->precisions();
  compute.set_precision(options.word("--precision", precisions.front()));
  if (!std::set<std::string>{"fp32", "tf32", "bf16", "fp16"}.contains(compute.precision())) {
    throw InputError(unknown_name("--precision", compute.precision(), precisions));
  }
  if (std::ranges::count(precisions, compute.precision()) == 0) {
    throw InputError(fmt::format("the {} engine has no --precision {}; choose from: {}", compute.engine(),
                                 in_quotes(compute.precision()), join(precisions, ", ")));
  }
  if (is_on_gpus(experiment)) {
    const Setting graphs = Setting::choice("--cuda-graphs", "on", {"on", "off"}, "");
    compute.set_cuda_graphs(graphs.normalise(options.text(graphs.name, graphs.fallback)) == "on");
    compute.set_share_gpus(options.has("--share-gpus"));
    return;
  }
  for (const std::string name : {"--cuda-graphs", "--share-gpus"}) {
    if (options.has(name))
      throw InputError(fmt::format("{} is for GPUs, but the engine is {}", name, compute.engine()));
  }
}

void read_threads(const Options& options, std::uint32_t cores, const JobLayout* job, proto::Experiment& experiment) {
  // The same at every worker count, or the bars would show the threads and not the backends.
  const std::uint32_t most = *experiment.workers().rbegin();
  const std::uint32_t fair_share =
      job != nullptr ? job->fair_threads(static_cast<int>(most)) : std::max(1U, cores / most);
  const std::uint32_t fallback = is_scalable(experiment) || is_on_gpus(experiment) ? 1 : fair_share;
  experiment.mutable_compute()->set_threads(options.count("--threads", fallback, 1, kMostThreads));
}

void read_steps(const Options& options, proto::Experiment& experiment) {
  const bool training = options.command == "train";
  // A GPU's steps are short, and its clocks take a moment to settle.
  const auto [usual_warmup, usual_steps] = is_on_gpus(experiment)    ? std::pair(20U, 100U)
                                           : is_exchange(experiment) ? std::pair(2U, 10U)
                                                                     : std::pair(1U, 5U);
  const std::uint32_t steps =
      training ? read_course(options, experiment) : options.count("--steps", usual_steps, 1, kMostSteps);
  const std::uint32_t most_warmup = training ? steps - 1 : kMostSteps;
  experiment.set_warmup(options.count("--warmup", std::min(usual_warmup, most_warmup), 0, most_warmup));
  if (experiment.epochs() == 0) experiment.set_steps(training ? steps - experiment.warmup() : steps);
  experiment.set_repeats(options.count("--repeats", training ? 1 : 3, 1, kMostRepeats));
}

}  // namespace

std::uint32_t most_workers(const Options& options) {
  return options.command == "predict" ? predict::kMostWorkers : kMostWorkers;
}

proto::Experiment interpret(const Options& options, const proto::Machine& machine, Registry& registry,
                            const JobLayout* job) {
  proto::Experiment experiment;
  experiment.set_command(options.command == "predict" ? "compare" : options.command);
  read_cluster(options, experiment);
  read_hosts(options, job, experiment);
  read_engine(options, machine, experiment);
  read_arms(options, registry, job, experiment);
  const std::set<std::uint32_t> workers = job != nullptr && !options.has("--workers")
                                              ? usual_workers(*job, experiment, registry)
                                              : read_workers(options, machine, experiment);
  experiment.mutable_workers()->Add(workers.begin(), workers.end());
  if (job != nullptr) require_even_hosts(options, *job, experiment);
  if (is_exchange(experiment)) {
    read_sizes(options, experiment);
  } else {
    read_work(options, experiment);
    read_replay(options, experiment);
    if (!experiment.has_replay()) read_optimizer(options, *experiment.mutable_optimizer());
  }
  read_scale(options, experiment);
  read_threads(options, machine.cores(), job, experiment);
  read_steps(options, experiment);
  experiment.set_trace(options.has("--trace"));
  experiment.set_seed(parse_count("--seed", options.text("--seed", "0"), 0, UINT64_MAX));
  experiment.set_timeout_s(parse_duration("--timeout", options.text("--timeout", "60s")).count());
  return experiment;
}

}  // namespace lockstep
