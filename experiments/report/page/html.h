#pragma once

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <fmt/core.h>

#include "experiments/report/charts/svg.h"

namespace lockstep::page {

/// Markup. Text only gets into it through html(), which escapes it.
struct Html {
  std::string markup;

  Html& operator+=(const Html& more) {
    markup += more.markup;
    return *this;
  }
  [[nodiscard]] bool empty() const { return markup.empty(); }
};

template <class Part>
auto as_markup(const Part& part) {
  if constexpr (std::is_same_v<Part, Html>) {
    return std::string_view(part.markup);
  } else if constexpr (std::is_arithmetic_v<Part>) {
    return part;
  } else {
    return svg::escape(part);
  }
}

/// As fmt::format(), but each part that is not Html stays text. The pattern must be a literal.
template <class... Parts>
Html html(const char* pattern, const Parts&... parts) {
  return {fmt::format(fmt::runtime(pattern), as_markup(parts)...)};
}

/// Empty if the body is.
Html section(std::string_view id, std::string_view heading, const Html& body);

/// Closed until the reader opens it. Empty if the body is.
Html folded(std::string_view label, const Html& body);

/// Small print. Empty if the text is.
Html note(std::string_view text);

/// `part` of `whole` for a style sheet: "12.50%", and never beyond 0 or 100.
std::string percent_of(double part, double whole);

/// A column without any content is left out, and a table that is too wide scrolls.
class Table {
 public:
  struct Column {
    std::string name;
    bool left = false;  // aligned as text, not as numbers
  };

  explicit Table(std::vector<Column> columns) : columns_(std::move(columns)) {}

  /// Missing cells are empty.
  void add(std::vector<std::string> cells);
  /// Empty without rows.
  [[nodiscard]] Html format() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace lockstep::page
