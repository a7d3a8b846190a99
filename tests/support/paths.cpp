#include "tests/support/paths.h"

#include <cstdlib>
#include <filesystem>

#include "common/base/error.h"

namespace lockstep::test {

namespace fs = std::filesystem;

std::string source_path(const std::string& relative) {
  const std::string bundled = build_path("source/" + relative);  // see scripts/gpu-bundle
  return fs::exists(bundled) ? bundled : std::string(LOCKSTEP_SOURCE_DIR "/") + relative;
}

std::string build_path(const std::string& relative) {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / relative;
}

ScratchFolder::ScratchFolder() : path_(fs::temp_directory_path() / "lockstep-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw RunError(with_cause("cannot make a scratch folder"));
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace lockstep::test
