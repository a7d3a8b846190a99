#include "experiments/report/results_store.h"

#include <cstdio>
#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/report/charts/chart.h"
#include "experiments/report/charts/map.h"
#include "experiments/report/consistency.h"
#include "experiments/report/csv.h"
#include "experiments/report/json.h"
#include "experiments/report/page/page.h"
#include "experiments/report/summary.h"
#include "experiments/report/trace_file.h"

namespace lockstep {
namespace {

constexpr std::size_t kLargestFile = kGiB;
constexpr const char* kResultsFile = "/results.json";

proto::Results parse_results(std::string_view json) {
  proto::Results results;
  parse_json(json, kResultsFormatVersion, UnknownFields::kIgnore, results);  // a later lockstep may add fields
  if (results.format_version() == 0) throw InputError("it has no format_version, so it is not lockstep's results.json");
  require_consistent(results);
  return results;
}

}  // namespace

proto::Results read_results(const std::string& folder_or_file) {
  std::error_code ignored;  // read_file() names the cause
  const std::string path =
      folder_or_file + (std::filesystem::is_directory(folder_or_file, ignored) ? kResultsFile : "");
  const std::string json = read_file(path, kLargestFile);
  try {
    return parse_results(json);
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot use {}: {}", in_quotes(path), error.what()));
  }
}

void write_results(const proto::Results& results, const std::string& folder) {
  write_atomically(folder + kResultsFile, format_json(results));
}

void write_derived(const proto::Results& results, const std::string& folder) {
  const Summary summary = summarize(results);
  write_atomically(folder + "/results.csv", format_results_csv(summary));
  write_atomically(folder + "/pairs.csv", format_pairs_csv(summary));
  if (summary.command == "train") {
    write_atomically(folder + "/epochs.csv", format_epochs_csv(summary));
  } else {
    std::remove((folder + "/epochs.csv").c_str());  // of results that these replace
  }
  if (summary.variants.empty()) {
    for (const char* name : {"/map.csv", "/map.svg"}) std::remove((folder + name).c_str());
  } else {
    write_atomically(folder + "/map.csv", format_map_csv(summary));
    write_atomically(folder + "/map.svg", draw_map(summary));
  }
  if (summary.reproduction) write_atomically(folder + "/published.csv", format_published_csv(summary));
  write_atomically(folder + "/chart.svg", draw_chart(summary, stored_line(results.line())));
  write_atomically(folder + "/report.html", page::format_page(results, summary));
  write_trace(results, folder);
}

}  // namespace lockstep
