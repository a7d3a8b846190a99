#include <filesystem>

#include "common/base/files.h"
#include "common/base/units.h"
#include "tests/fuzz/targets.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"

namespace lockstep::test {

TEST_CASE("each parser takes the good inputs of its corpus, and refuses the bad ones") {
  const std::filesystem::path corpus = source_path("tests/fuzz/corpus");
  CHECK(std::distance(std::filesystem::directory_iterator(corpus), {}) == std::ssize(fuzz_targets()));
  for (const FuzzTarget& target : fuzz_targets()) {
    int good = 0;
    int bad = 0;
    for (const auto& entry : std::filesystem::directory_iterator(corpus / target.name)) {
      INFO(entry.path());
      const bool is_good = entry.path().filename().string().starts_with("good-");
      ++(is_good ? good : bad);
      CHECK(target.accepts(read_file(entry.path(), kMiB)) == is_good);
    }
    INFO(target.name);
    CHECK((good > 0 && bad > 0));
  }
}

}  // namespace lockstep::test
