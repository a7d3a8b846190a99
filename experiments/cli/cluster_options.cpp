#include "experiments/cli/cluster_options.h"

#include <filesystem>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/config.h"
#include "experiments/cli/interpret.h"
#include "experiments/presets/presets.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

Options describe_cluster(const Options& options) {
  const std::vector<std::string> keys{"--link",         "--workers-per-host", "--host-link", "--latency",
                                      "--host-latency", "--sum-rate",         "--copy-rate"};
  const auto presets = presets_in("clusters");
  if (const auto preset = presets.find(options.word("--cluster")); preset != presets.end()) {
    return parse_config(preset->second, keys);
  }
  const std::string path = options.path("--cluster");
  std::error_code unreadable;
  if (std::filesystem::exists(path, unreadable) || path.ends_with(".toml")) return read_config(path, keys);
  std::vector<std::string> names;
  names.reserve(presets.size());
  for (const auto& preset : presets) names.push_back(preset.first);
  throw InputError(unknown_name("cluster", path, names) + "; or give a TOML file");
}

double read_rate(const Options& options, const std::string& name) {
  return options.has(name) ? parse_rate(name, options.text(name)) : 0;
}

double read_latency(const Options& options, const std::string& name) {
  const std::string text = options.word(name, "0");
  const bool is_zero = text.starts_with('0') && text.find_first_of("123456789") == std::string::npos;
  return is_zero ? 0 : parse_duration(name, text).count();
}

}  // namespace

void read_cluster(const Options& options, proto::Experiment& experiment) {
  Options all = options;
  if (options.has("--cluster")) all.given.merge(describe_cluster(options).given);
  experiment.set_workers_per_host(all.count("--workers-per-host", all.has("--link") ? 1 : 0, 1, most_workers(options)));
  const bool predicting = options.command == "predict";
  if (!all.has("--link") && !all.has("--host-link") && !predicting) return;
  if (!all.has("--link") && all.has("--workers-per-host") && !options.has("--calibrate")) {
    throw InputError("several hosts need a --link between them, such as --link 10Gbit/s");
  }
  proto::Links& links = *experiment.mutable_links();
  links.set_cluster(options.path("--cluster"));
  links.set_link_rate(read_rate(all, "--link"));
  links.set_host_link_rate(read_rate(all, "--host-link"));
  links.set_emulated(!options.has("--no-emulate"));
  if (!predicting) return;
  links.set_latency_s(read_latency(all, "--latency"));
  links.set_host_latency_s(read_latency(all, "--host-latency"));
  links.set_sum_rate(read_rate(all, "--sum-rate"));
  links.set_copy_rate(read_rate(all, "--copy-rate"));
}

void read_scale(const Options& options, proto::Experiment& experiment) {
  if (!options.has("--shrink") && !options.has("--slowdown")) return;
  if (!experiment.links().emulated() || !is_scalable(experiment)) {
    throw InputError("--shrink and --slowdown are for emulated links under --replay or exchange");
  }
  proto::Links& links = *experiment.mutable_links();
  if (options.has("--shrink")) links.set_shrink(parse_number("--shrink", options.text("--shrink"), 1, 4096));
  if (options.has("--slowdown")) links.set_slowdown(parse_number("--slowdown", options.text("--slowdown"), 0.01, 1e4));
}

}  // namespace lockstep
