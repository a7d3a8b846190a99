#include "experiments/report/results_store.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/report/chart.h"
#include "experiments/report/consistency.h"
#include "experiments/report/csv.h"
#include "experiments/report/json.h"
#include "experiments/report/summary.h"

namespace lockstep {
namespace {

constexpr std::size_t kLargestFile = kGiB;
constexpr const char* kResultsFile = "/results.json";

void refuse_if_newer(std::uint32_t version) {
  if (version <= kResultsFormatVersion) return;
  throw InputError(fmt::format("it has format {}, and this lockstep reads up to format {}; use a newer lockstep",
                               version, kResultsFormatVersion));
}

/// The version of a file that does not parse, as a newer one may not; 0 if there is none.
std::uint32_t peek_version(std::string_view json) {
  constexpr std::string_view kKey = "\"format_version\"";
  std::uint32_t version = 0;
  const std::size_t key = json.find(kKey);
  if (key == std::string_view::npos) return version;
  json.remove_prefix(std::min(json.find_first_not_of(": \t\r\n", key + kKey.size()), json.size()));
  std::from_chars(json.data(), json.data() + json.size(), version);
  return version;
}

proto::Results parse_results(std::string json) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (json.starts_with(kByteOrderMark)) json.erase(0, kByteOrderMark.size());
  if (json.starts_with("\xff\xfe") || json.starts_with("\xfe\xff")) throw InputError("it is UTF-16; save it as UTF-8");
  if (trim(json).empty()) throw InputError("it is empty");

  proto::Results results;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;  // a later lockstep may add fields within one format
  const auto status = google::protobuf::util::JsonStringToMessage(json, &results, options);
  refuse_if_newer(status.ok() ? results.format_version() : peek_version(json));
  if (!status.ok()) {
    // The parser's message goes on with an excerpt of the file, and then a line that points into it.
    std::vector<std::string> lines = split(std::string(status.message()), '\n');
    std::erase(lines, "^");
    throw InputError("it is damaged: " + in_quotes(join(lines, " ")));
  }
  if (results.format_version() == 0) throw InputError("it has no format_version, so it is not lockstep's results.json");
  require_consistent(results);
  return results;
}

}  // namespace

proto::Results read_results(const std::string& folder_or_file) {
  std::error_code ignored;  // read_file() names the cause
  const std::string path =
      folder_or_file + (std::filesystem::is_directory(folder_or_file, ignored) ? kResultsFile : "");
  std::string json = read_file(path, kLargestFile);
  try {
    return parse_results(std::move(json));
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
  write_atomically(folder + "/chart.svg", draw_chart(summary));
}

}  // namespace lockstep
