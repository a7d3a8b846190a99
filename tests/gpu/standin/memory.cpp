#include "tests/gpu/standin/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace lockstep::standin {
namespace {

constexpr std::size_t kAlignment = 256;  // as cudaMalloc() promises
constexpr int kNan = 0xff;               // in every floating-point format
/// Enough for the slack after any block, which is checked after every operation.
constexpr auto kCanaries = [] {
  std::array<std::byte, kAlignment> canaries{};
  canaries.fill(std::byte{0xfe});
  return canaries;
}();

std::size_t round_up(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

void* Memory::allocate(int owner, std::size_t bytes) {
  if (bytes > kGpuBytes - used_on(owner)) return nullptr;
  const std::size_t page_bytes = round_up(bytes, getpagesize());
  auto* pages =
      static_cast<std::byte*>(mmap(nullptr, page_bytes + getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (pages == MAP_FAILED) return nullptr;
  std::byte* start = pages + page_bytes - round_up(bytes, kAlignment);
  madvise(pages, page_bytes, MADV_HUGEPAGE);  // which makes expose() quick
  mprotect(pages, page_bytes, PROT_READ | PROT_WRITE);
  std::memset(start, kNan, bytes);
  std::memcpy(start + bytes, kCanaries.data(), round_up(bytes, kAlignment) - bytes);
  if (owner != kHost && owner != exposed_) mprotect(pages, page_bytes, PROT_NONE);
  blocks_[start] = {owner, bytes, pages, page_bytes};
  return start;
}

bool Memory::release(void* address) {
  const auto block = blocks_.extract(static_cast<std::byte*>(address));
  if (block) munmap(block.mapped().pages, block.mapped().page_bytes + getpagesize());
  return !block.empty();
}

int Memory::owner_of(const void* address) const {
  const auto block = find(address);
  return block == blocks_.end() ? kHost : block->second.owner;
}

std::size_t Memory::used_on(int gpu) const {
  std::size_t used = 0;
  for (const auto& [start, block] : blocks_) used += block.owner == gpu ? block.bytes : 0;
  return used;
}

bool Memory::holds(int gpu, const void* address, std::size_t bytes) const {
  const auto block = find(address);
  return block != blocks_.end() && block->second.owner == gpu &&
         static_cast<const std::byte*>(address) + bytes <= block->first + block->second.bytes;
}

bool Memory::is_reachable(int gpu, const void* address, std::size_t bytes) const {
  return find(address) == blocks_.end() || holds(gpu, address, bytes) || holds(kHost, address, bytes);
}

void Memory::expose(int gpu) {
  if (gpu == exposed_) return;
  for (const auto& [start, block] : blocks_) {
    if (block.owner == kHost || (block.owner != gpu && block.owner != exposed_)) continue;
    mprotect(block.pages, block.page_bytes, block.owner == gpu ? PROT_READ | PROT_WRITE : PROT_NONE);
  }
  exposed_ = gpu;
}

bool Memory::is_overrun() const {
  return std::ranges::any_of(blocks_, [this](const auto& entry) {
    const auto& [start, block] = entry;
    const std::size_t slack = round_up(block.bytes, kAlignment) - block.bytes;
    return block.owner == exposed_ && std::memcmp(start + block.bytes, kCanaries.data(), slack) != 0;
  });
}

Memory::Blocks::const_iterator Memory::find(const void* address) const {
  const auto* byte = static_cast<const std::byte*>(address);
  auto block = blocks_.upper_bound(byte);
  if (block == blocks_.begin()) return blocks_.end();
  --block;
  return byte < block->second.pages + block->second.page_bytes ? block : blocks_.end();
}

}  // namespace lockstep::standin
