#pragma once

#include <mutex>
#include <vector>

#include "common/device/device.h"

namespace lockstep {

/// Equal slots of pinned memory. A slot comes back when the last Buffer over it goes, on any thread. The pool grows
/// when it is empty; the backends' windows bound how far.
class BufferPool {
 public:
  BufferPool(Device& device, std::size_t slot_bytes) : device_(device), slot_bytes_(slot_bytes) {}

  /// Allocates ahead, since pinning memory would stall a GPU in mid-step.
  void reserve(std::size_t slots);

  template <class T>
  Buffer<T> lease(std::size_t count) {
    return lease_bytes(count * sizeof(T)).as<T>();
  }

  [[nodiscard]] bool contains(const void* address) const;
  [[nodiscard]] std::size_t slot_bytes() const { return slot_bytes_; }

 private:
  /// Leases keep it alive, so they may outlive the pool.
  struct Shelf {
    std::mutex mutex;
    std::vector<Bytes> slots;
    std::vector<std::byte*> free;
  };

  Bytes lease_bytes(std::size_t bytes);
  void grow();

  Device& device_;
  std::size_t slot_bytes_;
  std::shared_ptr<Shelf> shelf_ = std::make_shared<Shelf>();
};

}  // namespace lockstep
