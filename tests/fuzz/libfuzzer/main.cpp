// libFuzzer's way into the target that --target=NAME chooses. It ignores options with two dashes.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include <spdlog/spdlog.h>

#include "tests/fuzz/targets.h"

namespace {

const lockstep::test::FuzzTarget* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  spdlog::set_level(spdlog::level::off);
  for (const lockstep::test::FuzzTarget& target : lockstep::test::fuzz_targets()) {
    if (std::find(*argv, *argv + *argc, "--target=" + target.name) != *argv + *argc) chosen = &target;
  }
  if (chosen != nullptr) return 0;
  std::fputs("give --target=NAME, with the name of a folder in tests/fuzz/corpus\n", stderr);
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::ignore = chosen->accepts({data, data + size});
  return 0;
}
