#include "experiments/report/page/html.h"

#include <algorithm>
#include <cctype>
#include <cmath>

namespace lockstep::page {

Html section(std::string_view id, std::string_view heading, const Html& body) {
  return body.empty() ? body : html("<section id=\"{}\">\n<h2>{}</h2>\n{}</section>\n", id, heading, body);
}

Html folded(std::string_view label, const Html& body) {
  return body.empty() ? body : html("<details><summary>{}</summary>\n{}</details>\n", label, body);
}

Html note(std::string_view text) { return text.empty() ? Html() : html("<p class=\"note\">{}</p>\n", text); }

std::string percent_of(double part, double whole) {
  const double share = part / whole;
  return fmt::format("{:.2f}%", share > 0 ? 100 * std::min(share, 1.0) : 0);
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  rows_.push_back(std::move(cells));
}

Html Table::format() const {
  if (rows_.empty()) return {};
  Html head;
  std::vector<Html> lines(rows_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (std::ranges::all_of(rows_, [&](const auto& row) { return row[i].empty(); })) continue;
    const bool left = columns_[i].left;
    head += html(left ? "<th class=\"text\">{}</th>" : "<th>{}</th>", columns_[i].name);
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      lines[row] += html(left ? "<td class=\"text\">{}</td>" : "<td>{}</td>", rows_[row][i]);
    }
  }
  Html body;
  for (const Html& line : lines) body += html("<tr>{}</tr>\n", line);
  return html(
      "<div class=\"scroll\" tabindex=\"0\"><table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table></div>\n", head,
      body);
}

}  // namespace lockstep::page
