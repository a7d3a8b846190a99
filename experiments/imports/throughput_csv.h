#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "common/base/units.h"

namespace lockstep {

inline constexpr std::size_t kLargestThroughputCsv = kMiB;

struct Throughput {
  std::uint32_t workers;
  double images_per_s;

  bool operator==(const Throughput&) const = default;
};

/// The columns `workers` and `images_per_s` of a table as a spreadsheet saves it in any locale, ascending by workers.
/// Whether "1,195" is about one or about a thousand is decided from the whole file. Throws an InputError, with the
/// line, where that cannot be done, and for anything else that is wrong.
std::vector<Throughput> parse_throughput_csv(std::string_view text);

}  // namespace lockstep
