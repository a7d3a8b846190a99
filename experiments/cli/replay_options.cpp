#include "experiments/cli/replay_options.h"

#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/interpret.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/json.h"
#include "proto/traits.h"
#include "worker/replay/profile.h"
#include "worker/replay/published_gpus.h"

namespace lockstep {
namespace {

proto::Profile read_profile(const std::string& path) {
  const std::string text = read_file(path, 64 * kMiB);
  try {
    proto::Profile profile;
    if (trim(text).empty()) {
      throw InputError(
          R"(it is empty; the least is {"batch": 32, "gradients": [{"elements": 1000, "ready_ms": 250}]})");
    }
    parse_json(text, kProfileFormatVersion, UnknownFields::kRefuse, profile);
    require_replayable(profile);
    if (profile.model().empty()) profile.set_model(printable(std::filesystem::path(path).stem().string()));
    profile.set_source("the profile " + path + (profile.source().empty() ? "" : ", " + profile.source()));
    return profile;
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use the profile {}: {}", in_quotes(path), error.what()));
  }
}

void adopt_profile(const Options& options, const proto::Profile& profile, proto::Work& work) {
  const bool other_model = options.has("--model") && work.model() != lower_case(profile.model());
  if (other_model || options.has("--image-size") || options.has("--classes")) {
    throw InputError(fmt::format("the profile is of {}; --model, --image-size and --classes cannot change that",
                                 in_quotes(profile.model())));
  }
  work.set_model(profile.model());
  work.clear_image_size();
  work.clear_classes();
  if (!options.has("--batch") && !options.has("--global-batch")) work.set_batch(profile.batch());
}

proto::Replay choose_replay(const Options& options, proto::Work& work) {
  const std::string word = options.word("--replay");
  const std::uint32_t batch = batch_of(work, 1);
  if (std::ranges::count(published_gpu_names(), word) > 0) return *replay_published_gpu(word, graph_of(work), batch);

  proto::Replay replay;
  const std::string path = options.path("--replay");
  if (names_profile(path)) {
    *replay.mutable_profile() = read_profile(path);
    adopt_profile(options, replay.profile(), work);
    return replay;
  }
  if (word.find_first_of("-.0123456789") != 0) {
    throw InputError(unknown_name("GPU", word, published_gpu_names()) + "; or give a step time or a profile");
  }
  const Seconds step = parse_duration("--replay", word);
  if (step < Seconds(1e-4) || step > Seconds(3600)) throw InputError("a replayed step must take from 100us to 1h");
  *replay.mutable_profile() = spread_over_layers(graph_of(work), static_cast<int>(batch), step);
  replay.mutable_profile()->set_source(
      fmt::format("a step of {:g} ms at batch {}, spread over the layers by their work", 1e3 * step.count(), batch));
  return replay;
}

void read_straggler(const std::string& text, std::uint32_t workers, proto::Replay::Straggler& straggler) {
  const std::vector<std::string> parts = split(text, ':');
  if (parts.size() != 2)
    throw InputError("--straggler takes RANK:DELAY, such as 1:20ms or 1:10%, not " + in_quotes(text));
  straggler.set_rank(parse_count("the straggler's rank", parts[0], 0, workers - 1));
  if (parts[1].ends_with('%')) {
    straggler.set_extra_fraction(parse_fraction("the straggler's delay", parts[1], 10));
  } else {
    straggler.set_extra_s(parse_duration("the straggler's delay", parts[1]).count());
  }
}

}  // namespace

bool names_profile(const std::string& replay) {
  const std::string word = lower_case(trim(replay));
  if (std::ranges::count(published_gpu_names(), word) > 0) return false;
  std::error_code unreadable;
  return std::filesystem::exists(replay, unreadable) || word.ends_with(".json") || word.find('/') != std::string::npos;
}

void read_replay(const Options& options, proto::Experiment& experiment) {
  if (!options.has("--replay")) {
    if (options.has("--jitter") || options.has("--straggler"))
      throw InputError("--jitter and --straggler need --replay");
    return;
  }
  for (const std::string name : {"--precision", "--cuda-graphs", "--share-gpus", "--threads", "--lr", "--momentum",
                                 "--weight-decay", "--weights", "--save"}) {
    if (options.has(name)) throw InputError(name + " has no meaning with --replay, which computes nothing");
  }
  if (options.word("--engine", "replay") != "replay") throw InputError("give --engine or --replay, not both");
  if (experiment.work().data() != "synthetic") throw InputError("--replay reads no --data");

  proto::Replay& replay = *experiment.mutable_replay();
  replay = choose_replay(options, *experiment.mutable_work());
  replay.set_jitter(parse_fraction("--jitter", options.text("--jitter", "0"), 0.3));
  if (options.has("--straggler")) {
    // predict may choose its worker counts later.
    const bool open_ended = options.command == "predict";
    read_straggler(options.text("--straggler"), open_ended ? most_workers(options) : *experiment.workers().rbegin(),
                   *replay.mutable_straggler());
  }
}

}  // namespace lockstep
