#include "experiments/imports/saved_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace lockstep {
namespace {

/// Surrogates are left as they are: no figure or column name has one.
std::string from_utf16(std::string_view text, bool big_endian) {
  std::string utf8;
  for (; text.size() >= 2; text.remove_prefix(2)) {
    const unsigned unit = static_cast<unsigned char>(text[big_endian ? 0 : 1]) << 8 |
                          static_cast<unsigned char>(text[big_endian ? 1 : 0]);
    if (unit < 0x80) {
      utf8 += static_cast<char>(unit);
      continue;
    }
    if (unit >= 0x800) utf8 += static_cast<char>(0xe0 | unit >> 12);
    utf8 += static_cast<char>(unit >= 0x800 ? 0x80 | (unit >> 6 & 0x3f) : 0xc0 | unit >> 6);
    utf8 += static_cast<char>(0x80 | (unit & 0x3f));
  }
  return utf8;
}

/// How much of the start of `text` is to be replaced, and by what.
std::pair<std::size_t, std::string_view> replacement_at(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kReplacements{{
      {"\r\r\n", "\n"},
      {"\r\n", "\n"},
      {"\r", "\n"},
      {"\u00a0", " "},
      {"\u2007", " "},
      {"\u2009", " "},
      {"\u202f", " "},
      {"\u200b", ""},
      {"\ufeff", ""},
      {"\u2019", "'"},
      {"\u2212", "-"},
  }};
  for (const auto& [found, put] : kReplacements) {
    if (text.starts_with(found)) return {found.size(), put};
  }
  if (text.starts_with("\x1b[")) {
    const std::size_t last = text.substr(0, 32).find_first_not_of("0123456789;?", 2);
    if (last != std::string_view::npos && text[last] >= '@') return {last + 1, ""};
  }
  return {1, text.substr(0, 1)};
}

}  // namespace

std::string normalise_text(std::string_view saved) {
  std::string converted;
  const bool big_endian = saved.starts_with("\xfe\xff") || (saved.size() >= 2 && saved[0] == 0 && saved[1] != 0);
  if (big_endian || saved.starts_with("\xff\xfe") || (saved.size() >= 2 && saved[0] != 0 && saved[1] == 0)) {
    saved = converted = from_utf16(saved, big_endian);
  }
  std::string text;
  text.reserve(saved.size());
  while (!saved.empty()) {
    if (saved[0] >= ' ' && saved[0] <= '~') {
      text += saved[0];
      saved.remove_prefix(1);
      continue;
    }
    const auto [length, put] = replacement_at(saved);
    // A lone A0 is Windows-1252's non-breaking space.
    text += put == "\xa0" && (text.empty() || static_cast<unsigned char>(text.back()) < 0x80) ? " " : put;
    saved.remove_prefix(length);
  }
  return text;
}

std::optional<double> to_number(std::string_view text) {
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || rest != text.data() + text.size() || !std::isfinite(number)) return std::nullopt;
  return number;
}

bool is_digits(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char letter) { return letter >= '0' && letter <= '9'; });
}

}  // namespace lockstep
