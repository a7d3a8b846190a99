#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <string_view>
#include <utility>

namespace lockstep {

/// Random numbers as a pure function of a seed, some keys and an index: there is no state to save or to share, and
/// the values are the same with every standard library. The mixing function is SplitMix64's (Steele et al., 2014).
class Random {
 public:
  constexpr explicit Random(std::uint64_t seed) : key_(seed) {}

  /// An independent sequence for one purpose, step or rank.
  [[nodiscard]] constexpr Random fork(std::uint64_t key) const { return Random(bits(key) ^ 0xd1b54a32d192ed03); }
  [[nodiscard]] constexpr Random fork(std::string_view name) const {
    Random forked = *this;
    for (const char letter : name) forked = forked.fork(static_cast<unsigned char>(letter));
    return forked;
  }

  [[nodiscard]] constexpr std::uint64_t bits(std::uint64_t index) const {
    std::uint64_t x = key_ + (index + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }

  /// In [0, bound).
  [[nodiscard]] constexpr std::uint64_t below(std::uint64_t index, std::uint64_t bound) const {
    return bits(index) % bound;
  }

  /// In [0, 1).
  [[nodiscard]] constexpr float uniform(std::uint64_t index) const {
    return static_cast<float>(bits(index) >> 40) * 0x1p-24F;
  }

  /// Standard normal, by Box and Muller's transform.
  [[nodiscard]] float normal(std::uint64_t index) const {
    const std::uint64_t x = bits(index);
    const float radius = static_cast<float>((x >> 40) + 1) * 0x1p-24F;
    const float turn = static_cast<float>(x & 0xffffff) * 0x1p-24F;
    return std::sqrt(-2 * std::log(radius)) * std::cos(2 * std::numbers::pi_v<float> * turn);
  }

  template <class Sequence>
  void shuffle(Sequence& items) const {
    using std::swap;
    for (std::size_t n = items.size(); n > 1; --n) swap(items[n - 1], items[below(n, n)]);
  }

 private:
  std::uint64_t key_;
};

}  // namespace lockstep
