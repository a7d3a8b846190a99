#include "common/staging/buffer_pool.h"

#include <algorithm>

#include "common/base/error.h"

namespace lockstep {

void BufferPool::reserve(std::size_t slots) {
  while (shelf_->slots.size() < slots) grow();
}

bool BufferPool::contains(const void* address) const {
  return std::ranges::any_of(shelf_->slots, [&](const Bytes& slot) {
    return std::less_equal<const void*>()(slot.begin(), address) && std::less<const void*>()(address, slot.end());
  });
}

void BufferPool::grow() {
  // Not under the lock: a GPU's allocator may wait for a stream whose callback is giving a slot back.
  shelf_->slots.push_back(device_.allocate_bytes(slot_bytes_, MemoryKind::pinned));
  const std::lock_guard lock(shelf_->mutex);
  shelf_->free.push_back(shelf_->slots.back().data());
}

Bytes BufferPool::lease_bytes(std::size_t bytes) {
  if (bytes > slot_bytes_) throw RunError("a message is larger than a segment");
  std::unique_lock lock(shelf_->mutex);
  if (shelf_->free.empty()) {
    lock.unlock();
    grow();
    lock.lock();
  }
  std::byte* slot = shelf_->free.back();  // the latest used is the likeliest to be in the cache
  shelf_->free.pop_back();
  lock.unlock();
  const auto give_back = [shelf = shelf_](std::byte* memory) {
    const std::lock_guard returning(shelf->mutex);
    shelf->free.push_back(memory);
  };
  return Bytes({slot, bytes}, std::shared_ptr<std::byte>(slot, give_back));
}

}  // namespace lockstep
