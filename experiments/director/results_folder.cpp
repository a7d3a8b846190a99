#include "experiments/director/results_folder.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>

#include <array>
#include <ctime>
#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "experiments/director/rescue.h"
#include "experiments/rank/checkpoints.h"
#include "experiments/report/results_store.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool worth_keeping(const fs::path& folder) {
  if (rescued_results(folder)) return true;
  const fs::path file = folder / "results.json";
  if (!fs::exists(file)) {
    return std::ranges::any_of(std::array{"results.csv", "pairs.csv", "chart.svg", "report.html"},
                               [&](const char* name) { return fs::exists(folder / name); });
  }
  try {
    const proto::Results results = read_results(file);
    return results.has_reproduction() || std::ranges::any_of(results.trials(), [](const proto::TrialResult& trial) {
             return trial.ranks_size() > 0;
           });
  } catch (const InputError&) {
    return true;  // someone's, though not ours to read
  }
}

/// What write_atomically() leaves if it is killed at the wrong instant, or at any on some file systems.
void remove_drafts(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    for (const char* pattern :
         {"*.json.draft-[0-9]*", "*.csv.draft-[0-9]*", "*.svg.draft-[0-9]*", "*.html.draft-[0-9]*"}) {
      if (fnmatch(pattern, name.c_str(), 0) == 0) fs::remove(entry.path(), ignored);
    }
  }
}

}  // namespace

ResultsFolder::ResultsFolder(std::string path) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError(with_cause("cannot make the folder " + in_quotes(path_), error.value()));
  require_writable(path_ + "/results.json");
  lock_ = Descriptor(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw InputError("another experiment is writing to " + in_quotes(path_));
  }
  remove_drafts(path_);
}

ResultsFolder::ResultsFolder(std::string path, bool overwrite) : ResultsFolder(std::move(path)) {
  const std::vector<Checkpoints> checkpoints = Checkpoints::all_in(path_);
  if (!overwrite && std::ranges::any_of(checkpoints, [](const Checkpoints& some) { return some.latest() > 0; })) {
    throw InputError(in_quotes(path_) +
                     " already holds results and checkpoints: give --resume, another --out or --overwrite");
  }
  if (!overwrite && worth_keeping(path_)) {
    throw InputError(in_quotes(path_) + " already holds results: choose another --out, or give --overwrite");
  }
  for (const Checkpoints& stale : checkpoints) stale.remove();
  discard_rescued_results(path_);
  std::error_code error;
  if (overwrite) fs::remove(path_ + "/published.csv", error);  // which other experiments would leave standing
}

void ResultsFolder::write(const proto::Results& results) const {
  try {
    write_results(results, path_);
  } catch (const RunError& error) {
    throw RunError(fmt::format("{}; {}", error.what(), rescue_results(results, path_)));
  }
  discard_rescued_results(path_);
  try {
    write_derived(results, path_);
  } catch (const RunError& error) {
    throw RunError(
        fmt::format("{}; every finished trial is in results.json; make room, and give --resume", error.what()));
  }
}

std::string fresh_results_path(const std::string& command) {
  const std::string stem = fmt::format("results/{}-{}", command, utc_now("%Y%m%d-%H%M%S"));
  std::string path = stem;
  std::error_code unreadable;
  for (int number = 2; fs::exists(path, unreadable); ++number) path = fmt::format("{}-{}", stem, number);
  return path;
}

std::string utc_now(const char* format) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::string text(64, '\0');
  text.resize(std::strftime(text.data(), text.size(), format, gmtime_r(&now, &parts)));
  return text;
}

}  // namespace lockstep
