#include "experiments/director/rescue.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/report/results_store.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kRescueLink = "/rescued";
constexpr const char* kRefugePrefix = "lockstep-rescued-";

/// A new folder, for this user alone, that holds the results.
std::optional<std::string> find_refuge(const proto::Results& results) {
  std::error_code unusable;
  // Temporary files often share the disk that is full.
  for (const fs::path& parent : {fs::temp_directory_path(unusable), fs::path("/dev/shm")}) {
    if (parent.empty()) continue;
    std::string refuge = (fs::absolute(parent) / kRefugePrefix).string() + "XXXXXX";
    if (mkdtemp(refuge.data()) == nullptr) continue;
    try {
      write_results(results, refuge);
      return refuge;
    } catch (const RunError&) {
      rmdir(refuge.c_str());
    }
  }
  return std::nullopt;
}

/// Where the link leads, if that is still a refuge of ours: anyone may take a name that has gone from /tmp.
std::optional<fs::path> linked_refuge(const std::string& folder) {
  std::error_code missing;
  const fs::path refuge = fs::read_symlink(folder + kRescueLink, missing);
  struct stat status{};
  const bool is_ours = refuge.filename().string().starts_with(kRefugePrefix) && lstat(refuge.c_str(), &status) == 0 &&
                       S_ISDIR(status.st_mode) && status.st_uid == geteuid();
  return is_ours ? std::optional(refuge) : std::nullopt;
}

}  // namespace

std::string rescue_results(const proto::Results& results, const std::string& folder) {
  const std::optional<std::string> refuge = find_refuge(results);
  if (!refuge) return "there is no room elsewhere either, so the last trial is lost; make room, and give --resume";
  discard_rescued_results(folder);
  const bool is_linked = symlink(refuge->c_str(), (folder + kRescueLink).c_str()) == 0;
  return fmt::format("every finished trial is in {}; make room, {}and give --resume",
                     in_quotes(*refuge + "/results.json"), is_linked ? "" : "move that file here, ");
}

std::optional<proto::Results> rescued_results(const std::string& folder) try {
  const std::optional<fs::path> refuge = linked_refuge(folder);
  return refuge ? std::optional(read_results(*refuge)) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

void discard_rescued_results(const std::string& folder) {
  std::error_code ignored;
  if (const std::optional<fs::path> refuge = linked_refuge(folder)) {
    fs::remove(*refuge / "results.json", ignored);
    fs::remove(*refuge, ignored);
  }
  if (fs::is_symlink(folder + kRescueLink, ignored)) fs::remove(folder + kRescueLink, ignored);
}

}  // namespace lockstep
