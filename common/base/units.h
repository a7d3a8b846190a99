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

/// Bytes a second, from "10Gbit/s", "10 Gbps" or "1.25GB/s". A bare number is refused. Letter case matters only where
/// it tells bits from bytes: "Gb/s" from "GB/s".
double parse_rate(std::string_view what, std::string_view text);

/// "5%", or "0.05".
double parse_fraction(std::string_view what, std::string_view text, double most);

/// A whole number from `least` to `most`.
std::uint64_t parse_count(std::string_view what, std::string_view text, std::uint64_t least, std::uint64_t most);

/// A finite number from `least` to `most`.
double parse_number(std::string_view what, std::string_view text, double least, double most);

/// "97.5 MiB".
std::string format_bytes(std::uint64_t bytes);

/// "10 Gbit/s", from bytes a second.
std::string format_rate(double rate);

/// "250 ms", "12 s", "3 min 20 s".
std::string format_duration(Seconds duration);

}  // namespace lockstep
