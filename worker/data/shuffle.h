#pragma once

#include <bit>
#include <cstdint>
#include <utility>

#include "common/base/random.h"

namespace lockstep {

/// Where a seeded shuffle of `count` items sends `index`, with no table to build or to share. A Feistel network
/// permutes the numbers of an even bit width, and is applied until the result is in range (Black and Rogaway's cycle
/// walking).
inline std::uint64_t shuffled(const Random& random, std::uint64_t index, std::uint64_t count) {
  constexpr int kRounds = 8;
  const auto half_width = (std::bit_width(count) + 1) / 2;
  const std::uint64_t mask = (std::uint64_t{1} << half_width) - 1;
  do {
    std::uint64_t high = index >> half_width;
    std::uint64_t low = index & mask;
    for (int round = 0; round < kRounds; ++round) {
      high ^= random.bits(low * kRounds + round) & mask;
      std::swap(high, low);
    }
    index = high << half_width | low;
  } while (index >= count);
  return index;
}

}  // namespace lockstep
