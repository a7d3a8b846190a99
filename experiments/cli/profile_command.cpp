#include <unistd.h>

#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/recording.h"
#include "experiments/imports/pytorch/import.h"
#include "experiments/report/json.h"
#include "worker/model/models.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

/// "gpt" for "runs/gpt.pt.trace.json.gz".
std::string name_of_trace(const std::string& path) {
  std::filesystem::path name = std::filesystem::path(path).filename();
  for (const char* extension : {".gz", ".json", ".trace", ".pt"}) {
    if (name.extension() == extension) name = name.stem();
  }
  return printable(name.string());
}

pytorch::Import read_from_trace(const Options& options) {
  if (options.operands.size() > 1) throw InputError("profile takes one trace: that of any one rank");
  for (const std::string name : {"--engine", "--precision", "--cuda-graphs", "--threads", "--steps", "--warmup"}) {
    if (options.has(name)) throw InputError(name + " has no meaning with a trace, which was recorded already");
  }
  const std::string& path = options.operands.front();
  std::error_code missing;
  if (std::filesystem::equivalent(path, options.path("--out"), missing)) throw InputError("--out is the trace itself");
  pytorch::ImportOptions wanted{.name = name_of_trace(path),
                                .batch = options.count("--batch", 0, 1, pytorch::kLargestTracedBatch),
                                .whole_step = options.has("--whole-step")};
  if (options.has("--model")) {
    wanted.name = options.word("--model");
    wanted.model = build_model(
        wanted.name, static_cast<int>(options.count("--image-size", default_image_size(wanted.name), 1, kMaxImageSize)),
        static_cast<int>(options.count("--classes", 1000, 2, kMaxClasses)));
  } else if (options.has("--image-size") || options.has("--classes")) {
    throw InputError("with a trace, --image-size and --classes need --model");
  }
  return pytorch::import_profile(path, wanted);
}

}  // namespace

bool run_profile(const Options& options) {
  if (!options.has("--out")) throw InputError("profile needs --out, such as --out profile.json");
  const std::string out = options.path("--out");
  if (access(out.c_str(), F_OK) == 0 && !options.has("--overwrite")) {
    throw InputError(in_quotes(out) + " exists: choose another --out, or give --overwrite");
  }
  require_writable(out);
  if (options.has("--whole-step") && options.operands.empty()) throw InputError("--whole-step needs a trace");

  const auto [profile, notes] =
      options.operands.empty() ? pytorch::Import{record_here(options)} : read_from_trace(options);
  write_atomically(out, format_json(profile));
  const Seconds step = compute_time(profile, profile.batch());
  fmt::print("{} at batch {}, {}: {} {:.4g} ms ({:.4g} images/s), for {} of {} in all.\n", profile.model(),
             profile.batch(), profile.source(),
             options.has("--whole-step") ? "a step takes" : "forward and backward take", 1e3 * step.count(),
             profile.batch() / step.count(), counted(profile.gradients_size(), "gradient"),
             format_bytes(total_elements(profile) * sizeof(float)));
  for (const std::string& note : notes) fmt::print("- {}\n", note);
  spdlog::info("profile: {}; give it to compare --replay", out);
  return true;
}

}  // namespace lockstep
