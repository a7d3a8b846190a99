#include "common/base/text.h"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep {
namespace {

/// Swapping two neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> above = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    const std::vector<std::size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

std::string bare_name(std::string_view name) {
  return lower_case(name.substr(std::min(name.find_first_not_of("- "), name.size())));
}

/// The closest name that is a slip or two away, or of which one is part of the other: "inception", "--batch-size".
const std::string* likely_meant(std::string_view name, const std::vector<std::string>& known) {
  const std::string typed = bare_name(name.substr(0, 100));
  const std::string* best = nullptr;
  std::size_t least = SIZE_MAX;
  for (const std::string& candidate : known) {
    const std::string bare = bare_name(candidate);
    const std::size_t distance = edit_distance(typed, bare);
    const bool is_slip = distance <= std::min<std::size_t>(2, bare.size() / 2);
    const bool is_part = (typed.size() >= 3 && bare.find(typed) != std::string::npos) ||
                         (bare.size() >= 4 && typed.find(bare) != std::string::npos);
    if ((is_slip || is_part) && distance < least) {
      best = &candidate;
      least = distance;
    }
  }
  return best;
}

/// The length of the printable UTF-8 character that `text` starts with, or 0.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  char32_t point = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    point = (point << 6) | (next & 0x3f);
  }
  const char32_t least = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool reserved = (point >= 0xd800 && point <= 0xdfff) || point == 0xfffe || point == 0xffff;
  return point >= least && point <= 0x10ffff && !reserved ? length : 0;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const std::size_t end = text.find(separator);
    parts.emplace_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) joined += separator;
    joined += parts[i];
  }
  return joined;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    if (length == 0) clean += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    clean += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return clean;
}

void require_printable(std::string_view what, std::string_view text) {
  if (printable(text) != text)
    throw InputError(fmt::format("{} must be printable UTF-8, not {}", what, in_quotes(text)));
}

std::string_view plain_text(std::string_view contents) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (contents.starts_with(kByteOrderMark)) contents.remove_prefix(kByteOrderMark.size());
  if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff"))
    throw InputError("it is UTF-16; save it as UTF-8");
  if (trim(contents).empty()) throw InputError("it is empty");
  return contents;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return fmt::format("'{}{}'", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

std::string unknown_name(std::string_view kind, std::string_view name, const std::vector<std::string>& known) {
  constexpr std::size_t kFewEnoughToRead = 20;
  const std::string* meant = likely_meant(name, known);
  std::string message = fmt::format("unknown {} {}{}", kind, in_quotes(name),
                                    meant != nullptr ? fmt::format("; did you mean '{}'?", *meant) : ".");
  if (meant == nullptr || known.size() <= kFewEnoughToRead) message += " Choose from: " + join(known, ", ");
  return message;
}

}  // namespace lockstep
