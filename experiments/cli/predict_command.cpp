#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/joint.h"
#include "experiments/cli/question.h"
#include "experiments/director/results_folder.h"
#include "experiments/report/table.h"

namespace lockstep {

bool run_predict(const Options& options) {
  refuse_launcher(options);
  const proto::Results results =
      answer(options, options.has("--calibrate") ? read_basis(options.path("--calibrate")) : Basis());
  const ResultsFolder folder(options.path("--out", fresh_results_path("predict")), options.has("--overwrite"));
  folder.write(results);
  fmt::print("{}", format_report(summarize(results)));
  std::fflush(stdout);
  spdlog::info("report: {}/report.html, beside {}chart.svg, results.json, results.csv and pairs.csv",
               printable(folder.path()), results.forecast().variants().empty() ? "" : "map.svg, map.csv, ");
  return true;
}

}  // namespace lockstep
