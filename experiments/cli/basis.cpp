#include "experiments/cli/basis.h"

#include <filesystem>

#include <fmt/core.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "experiments/report/results_store.h"

namespace lockstep {

Basis read_basis(const std::string& path) {
  Basis basis{in_quotes(path)};
  std::error_code unreadable;
  if (std::filesystem::is_directory(path, unreadable) || path.ends_with(".json")) {
    basis.figures = read_results(path);
    return basis;
  }
  const std::string text = read_file(path, kLargestNcclLog);
  if (looks_like_nccl_log(text)) {
    basis.figures = basis.blaming([&] { return parse_nccl_log(text); });
  } else {
    basis.figures = basis.blaming([&] { return parse_throughput_csv(text); });
  }
  return basis;
}

Options options_of(const proto::Experiment& run) {
  Options options;
  for (const proto::Arm& arm : run.arms()) {
    if (arm.implicit()) continue;
    const std::size_t mark = arm.name().find_last_not_of("0123456789");  // of a repetition
    options.operands.push_back(arm.name().substr(0, arm.name()[mark] == '#' ? mark : std::string::npos));
    for (const Setting& setting : universal_settings()) {
      const auto value = arm.settings().find(setting.name);
      if (value == arm.settings().end() || lower_case(arm.name()).find(setting.name) != std::string::npos) continue;
      options.given["--" + setting.name] = value->second;
    }
  }
  if (run.workers_per_host() > 0) options.given["--workers-per-host"] = std::to_string(run.workers_per_host());
  for (const auto unknown : {predict::Unknown::link, predict::Unknown::host_link}) {
    const double rate = predict::value_of(unknown, run);
    if (rate > 0) options.given[predict::option_of(unknown)] = fmt::format("{}bytes/s", rate);
  }
  if (run.work().batch() > 0) options.given["--batch"] = std::to_string(run.work().batch());
  if (run.work().global_batch() > 0) options.given["--global-batch"] = std::to_string(run.work().global_batch());
  return options;
}

}  // namespace lockstep
