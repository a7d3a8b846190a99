#include "experiments/report/difference/gate.h"

#include <fmt/core.h>

#include "common/base/text.h"

namespace lockstep {

Gate::Gate(const Difference& difference, double limit) : allowed_loss(limit) {
  constexpr double kRounding = 1e-9;  // a loss of just the limit is allowed
  const double least_speed = 1 - limit - kRounding;
  bool any_guarded = false;
  for (const Difference::Change& change : difference.changes) {
    if (!change.before || !change.before->requested || !change.before->figures) continue;
    any_guarded = true;
    if (!change.obstacle.empty()) {
      failures.push_back(
          fmt::format("{}{}: {}", change.name(), change.speed ? " cannot be judged" : "", change.obstacle));
      continue;
    }
    const auto& [speed, interval] = *change.speed;
    const std::string text = fmt::format("{}: {} in speed{}{}", change.name(), format_change(speed),
                                         interval ? ", 95% interval " : "", format_range(*change.speed));
    if (change.verdict == Summary::Verdict::kSlower && speed < least_speed) {
      failures.push_back(text);
    } else if (interval && interval->low < least_speed) {
      doubts.push_back(text);
    }
  }
  if (!any_guarded)
    failures.emplace_back("the old run has no row that is ok, so there is nothing to hold the new one to");
}

std::string Gate::format() const {
  std::string text;  // not wrapped, so that a search finds each line
  for (const std::string& doubt : doubts) text += "undecided: " + doubt + "\n";
  for (const std::string& failure : failures) text += "fails: " + failure + "\n";
  const std::string gate = fmt::format("--fail-slower {:g}%", 100 * allowed_loss);
  if (!passes()) return text + fmt::format("{} fails, for {}.\n", gate, counted(failures.size(), "reason"));
  if (doubts.empty()) return text + gate + " passes: every row is shown to be within it.\n";
  return text + fmt::format("{} passes, but {} may have lost more; raise --repeats to tell.\n", gate,
                            counted(doubts.size(), "row"));
}

}  // namespace lockstep
