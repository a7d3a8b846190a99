#include <filesystem>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/commands.h"
#include "experiments/report/charts/line.h"
#include "experiments/report/difference/gate.h"
#include "experiments/report/results_store.h"
#include "experiments/report/table.h"

namespace lockstep {
namespace {

void redraw(const Options& options) {
  if (options.has("--fail-slower")) throw InputError("--fail-slower compares two runs: lockstep report OLD NEW");
  const std::filesystem::path path = options.operands[0];
  proto::Results results = read_results(path);
  const Summary summary = summarize(results);
  if (options.has("--line")) {
    if (summary.is_exchange()) throw InputError("the chart of an exchange has no lines for --line to choose");
    results.set_line(std::string(parse_line(options.text("--line")).column));
  }
  fmt::print("{}", format_report(summary));
  std::fflush(stdout);
  if (!is_directory(path) && path.filename() != "results.json") return;  // the files beside it are another's
  const std::filesystem::path folder = is_directory(path) ? path : absolute(path).parent_path();
  write_derived(results, folder);
  spdlog::info("chart: {}, and the whole report in report.html", printable((folder / "chart.svg").string()));
}

bool show_difference(const Options& options) {
  constexpr double kMostLoss = 0.99;
  if (options.has("--line")) throw InputError("--line redraws one folder; the difference of two has no chart");
  const double limit = parse_fraction("--fail-slower", options.text("--fail-slower", "0"), kMostLoss);
  const proto::Results before = read_results(options.operands[0]);
  const Difference difference = compare_runs(before, read_results(options.operands[1]));
  fmt::print("{}", format_difference(difference));
  if (!options.has("--fail-slower")) return true;
  const Gate gate(difference, limit);
  fmt::print("\n{}", gate.format());
  return gate.passes();
}

}  // namespace

bool run_report(const Options& options) {
  if (options.operands.size() == 2) return show_difference(options);
  if (options.operands.size() != 1) throw InputError("report takes one results folder, or an old and a new one");
  redraw(options);
  return true;
}

}  // namespace lockstep
