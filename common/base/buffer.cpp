#include "common/base/buffer.h"

#include <sys/mman.h>

#include <cstdlib>

#include "common/base/error.h"
#include "common/base/units.h"

namespace lockstep {

Bytes allocate_host(std::size_t bytes) {
  if (bytes == 0) return {};
  constexpr std::size_t kCacheLine = 64;
  constexpr std::size_t kHugePage = 2 * kMiB;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes) != 0) {
    throw RunError("out of memory: cannot allocate " + format_bytes(bytes));
  }
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);  // only advice: failure changes nothing
  return Bytes({static_cast<std::byte*>(memory), bytes}, std::shared_ptr<void>(memory, std::free));
}

}  // namespace lockstep
