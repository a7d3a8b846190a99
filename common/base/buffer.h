#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

namespace lockstep {

/// A span that may keep its memory alive. Copies and slices share that memory.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  /// Without an owner it only borrows.
  explicit Buffer(std::span<T> elements, std::shared_ptr<void> owner = nullptr)
      : elements_(elements), owner_(std::move(owner)) {}

  [[nodiscard]] T* data() const { return elements_.data(); }
  [[nodiscard]] std::size_t size() const { return elements_.size(); }
  [[nodiscard]] std::size_t size_bytes() const { return elements_.size_bytes(); }
  [[nodiscard]] bool empty() const { return elements_.empty(); }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }
  [[nodiscard]] std::span<T> span() const { return elements_; }
  T& operator[](std::size_t index) const { return elements_[index]; }

  [[nodiscard]] Buffer slice(std::size_t offset, std::size_t count) const {
    return Buffer(elements_.subspan(offset, count), owner_);
  }

  template <class U>
  [[nodiscard]] Buffer<U> as() const {
    return Buffer<U>({reinterpret_cast<U*>(data()), size_bytes() / sizeof(U)}, owner_);
  }

 private:
  std::span<T> elements_;
  std::shared_ptr<void> owner_;
};

using Bytes = Buffer<std::byte>;

/// Uninitialised host memory, aligned for vector code, on huge pages if it is large.
Bytes allocate_host(std::size_t bytes);

}  // namespace lockstep
