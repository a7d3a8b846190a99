#pragma once

#include <string>
#include <string_view>

#include "experiments/report/summary.h"

namespace lockstep {

/// At least three significant digits, for people: "0.0123", "4.50", "1234".
std::string format_figure(double value);

/// "1.125", with as many digits as it takes to tell a ratio from 1, within reason.
std::string format_ratio(double ratio);

/// "4 workers", or "4 workers and 16 MiB".
std::string format_place(std::uint32_t workers, Summary::Size size);

/// "a", "a and b", "a, b and c".
std::string format_list(std::vector<std::string> items);

/// One sentence in two halves, which a chart sets as title and subtitle.
struct Statement {
  std::string finding;
  std::string evidence;

  [[nodiscard]] std::string sentence() const { return finding + ": " + evidence + "."; }
};

/// On the largest worker count and size that allow a verdict, or on why none does.
Statement state_verdict(const Summary& summary);

/// What a warning means and what to do about it; empty for one that this version does not know.
std::string_view explain_warning(std::string_view warning);

}  // namespace lockstep
