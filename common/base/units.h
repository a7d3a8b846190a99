#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/time.h"

namespace lockstep {

inline constexpr std::size_t kKiB = 1024;
inline constexpr std::size_t kMiB = 1024 * kKiB;
inline constexpr std::size_t kGiB = 1024 * kMiB;

// Each parser takes any letter case and a space before the unit. It throws an InputError that starts with `what`,
// the name of the option or setting, and shows an example.

/// "4096", "25MiB", "25 MB", "1.5G". KB, MB and GB are powers of 1,000; KiB and a bare K (as in nccl-tests), of 1,024.
std::uint64_t parse_bytes(std::string_view what, std::string_view text);

/// "700ms", "60s", "2 min". A bare number is refused.
Seconds parse_duration(std::string_view what, std::string_view text);

/// A whole number from `least` to `most`.
std::uint64_t parse_count(std::string_view what, std::string_view text, std::uint64_t least, std::uint64_t most);

/// A finite number from `least` to `most`.
double parse_number(std::string_view what, std::string_view text, double least, double most);

/// "97.5 MiB".
std::string format_bytes(std::uint64_t bytes);

/// "250 ms", "12 s", "3 min 20 s".
std::string format_duration(Seconds duration);

}  // namespace lockstep
