#pragma once

#include <cstddef>
#include <map>

namespace lockstep::standin {

inline constexpr int kHost = -1;

/// Device and pinned memory. Each block ends just before a page that nobody may touch.
class Memory {
 public:
  static constexpr std::size_t kGpuBytes = std::size_t{16} << 30;

  /// Null if the GPU is full.
  void* allocate(int owner, std::size_t bytes);
  /// False if it is no block.
  bool release(void* address);

  /// The GPU whose memory that is, or kHost.
  [[nodiscard]] int owner_of(const void* address) const;
  [[nodiscard]] std::size_t used_on(int gpu) const;
  /// Whether the range lies within one block of that GPU.
  [[nodiscard]] bool holds(int gpu, const void* address, std::size_t bytes) const;
  /// The same, except that host memory will do as well.
  [[nodiscard]] bool is_reachable(int gpu, const void* address, std::size_t bytes) const;

  /// Makes one GPU's memory accessible, or with kHost none.
  void expose(int gpu);
  /// Whether something has written just past the end of a block that is exposed.
  [[nodiscard]] bool is_overrun() const;

 private:
  struct Block {
    int owner;
    std::size_t bytes;
    std::byte* pages;
    std::size_t page_bytes;  ///< without the guard
  };
  using Blocks = std::map<const std::byte*, Block>;

  [[nodiscard]] Blocks::const_iterator find(const void* address) const;

  Blocks blocks_;
  int exposed_ = kHost;
};

}  // namespace lockstep::standin
