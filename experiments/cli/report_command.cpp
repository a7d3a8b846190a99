#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/report/results_store.h"
#include "experiments/report/table.h"

namespace lockstep {

bool run_report(const Options& options) {
  if (options.operands.size() != 1) throw InputError("report takes one results folder");
  const std::filesystem::path path = options.operands[0];
  const proto::Results results = read_results(path);
  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
  if (!is_directory(path) && path.filename() != "results.json") return true;  // the files beside it are another's
  const std::filesystem::path folder = is_directory(path) ? path : absolute(path).parent_path();
  write_derived(results, folder);
  spdlog::info("chart: {}", printable((folder / "chart.svg").string()));
  return true;
}

}  // namespace lockstep
