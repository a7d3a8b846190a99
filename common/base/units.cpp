#include "common/base/units.h"

#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"

namespace lockstep {
namespace {

struct Unit {
  std::string_view name;
  double factor;
};

std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  text = trim(text);
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number)) return std::nullopt;
  std::string name = lower_case(trim({rest, text.data() + text.size()}));
  for (const std::string_view unbreakable : {"\u00a0", "\u202f"}) {  // the spaces of text that was typeset
    if (name.starts_with(unbreakable)) name.erase(0, unbreakable.size());
  }
  for (const Unit& unit : units) {
    if (unit.name == name) return number * unit.factor;
  }
  return std::nullopt;
}

[[noreturn]] void refuse(std::string_view what, std::string_view text, std::string_view expected) {
  throw InputError(fmt::format("{} must be {}, not {}", what, expected, in_quotes(text)));
}

}  // namespace

std::uint64_t parse_bytes(std::string_view what, std::string_view text) {
  const auto bytes = parse_quantity(text, {{"", 1},
                                           {"b", 1},
                                           {"bytes", 1},
                                           {"kb", 1e3},
                                           {"mb", 1e6},
                                           {"gb", 1e9},
                                           {"k", kKiB},
                                           {"m", kMiB},
                                           {"g", kGiB},
                                           {"kib", kKiB},
                                           {"mib", kMiB},
                                           {"gib", kGiB},
                                           {"tb", 1e12},
                                           {"tib", 1024.0 * kGiB}});
  if (!bytes || *bytes < 0 || *bytes > 1024.0 * kGiB) refuse(what, text, "a size up to 1024GiB, such as 25MiB");
  return static_cast<std::uint64_t>(std::llround(*bytes));
}

Seconds parse_duration(std::string_view what, std::string_view text) {
  const auto seconds = parse_quantity(text, {{"us", 1e-6},
                                             {"\u00b5s", 1e-6},
                                             {"\u03bcs", 1e-6},
                                             {"ms", 1e-3},
                                             {"s", 1},
                                             {"sec", 1},
                                             {"secs", 1},
                                             {"second", 1},
                                             {"seconds", 1},
                                             {"m", 60},
                                             {"min", 60},
                                             {"mins", 60},
                                             {"minute", 60},
                                             {"minutes", 60},
                                             {"h", 3600},
                                             {"hour", 3600},
                                             {"hours", 3600}});
  if (!seconds || *seconds <= 0 || *seconds > 24 * 3600) {
    refuse(what, text, "a time with its unit, above zero and up to 24h, such as 60s or 700ms");
  }
  return Seconds(*seconds);
}

double parse_rate(std::string_view what, std::string_view text) {
  std::string lower = lower_case(trim(text));
  if (lower.ends_with("/sec")) lower.resize(lower.size() - 2);  // as iperf prints it
  for (const std::string_view unit : {"bit/s", "bits/s", "bit", "bps", "be", "byte/s", "bytes/s", "b/s"}) {
    if (!lower.ends_with(unit)) continue;
    const std::size_t at = lower.size() - unit.size();
    const std::string_view typed = trim(text).substr(at, unit.size());
    const bool in_bytes = unit.starts_with("byte") || typed == "B/s" || typed == "B/S" || typed == "Bps";
    const auto amount = parse_quantity(
        lower.substr(0, at), {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}, {"mi", kMiB}, {"gi", kGiB}});
    const double rate = amount.value_or(0) / (in_bytes ? 1 : 8);
    if (rate >= 1e6 / 8 && rate <= 1e14 / 8) return rate;
  }
  refuse(what, text, "a rate with its unit, from 1Mbit/s to 100Tbit/s, such as 10Gbit/s");
}

double parse_fraction(std::string_view what, std::string_view text, double most) {
  const auto fraction = parse_quantity(text, {{"", 1}, {"%", 0.01}});
  if (!fraction || *fraction < 0 || *fraction > most) {
    refuse(what, text, fmt::format("from 0% to {:g}%, such as 5%", 100 * most));
  }
  return *fraction;
}

std::uint64_t parse_count(std::string_view what, std::string_view text, std::uint64_t least, std::uint64_t most) {
  const std::string_view digits = trim(text);
  std::uint64_t count = 0;
  const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || rest != digits.data() + digits.size() || count < least || count > most) {
    refuse(what, text, fmt::format("a whole number from {} to {}", least, most));
  }
  return count;
}

double parse_number(std::string_view what, std::string_view text, double least, double most) {
  const auto number = parse_quantity(text, {{"", 1}});
  if (!number || *number < least || *number > most) {
    refuse(what, text, fmt::format("a number from {} to {}", least, most));
  }
  return *number;
}

std::string format_bytes(std::uint64_t bytes) {
  for (const Unit unit : {Unit{"GiB", kGiB}, Unit{"MiB", kMiB}, Unit{"KiB", kKiB}}) {
    const double amount = static_cast<double>(bytes) / unit.factor;
    if (amount >= 1) return fmt::format("{} {}", std::round(amount * 10) / 10, unit.name);
  }
  return fmt::format("{} B", bytes);
}

std::string format_rate(double rate) {
  const double bits = 8 * rate;
  return bits >= 1e9 ? fmt::format("{:.5g} Gbit/s", bits / 1e9) : fmt::format("{:.5g} Mbit/s", bits / 1e6);
}

std::string format_duration(Seconds duration) {
  const double seconds = duration.count();
  if (seconds < 0.9995) return fmt::format("{:.0f} ms", seconds * 1e3);
  if (seconds < 10) return fmt::format("{} s", std::round(seconds * 10) / 10);
  const long long whole = std::llround(seconds);
  if (whole < 100) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

}  // namespace lockstep
