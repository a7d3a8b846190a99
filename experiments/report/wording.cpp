#include "experiments/report/wording.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "common/base/text.h"

namespace lockstep {
namespace {

using Verdict = Summary::Verdict;

std::string ratio_with_interval(const Estimate& ratio, bool spelled_out) {
  return fmt::format("{}×{} {} to {}", format_ratio(ratio.value), spelled_out ? " the throughput, 95% interval" : ",",
                     format_ratio(ratio.interval->low), format_ratio(ratio.interval->high));
}

std::string state_one(const Summary::Pair& pair) {
  if (pair.verdict == Verdict::kNoDetectableDifference) {
    return fmt::format("{} shows no detectable difference from {}", pair.arm, pair.baseline);
  }
  return fmt::format("{} is {} than {}", pair.arm, name_of(pair.verdict), pair.baseline);
}

std::string state_several(const std::vector<Summary::Pair>& pairs) {
  std::vector<std::string> clauses;
  for (const Summary::Pair& pair : pairs) {
    const char* verb = pair.verdict == Verdict::kNoDetectableDifference ? "shows" : "is";
    const std::string ratio = ratio_with_interval(pair.ratio, clauses.empty());
    clauses.push_back(fmt::format("{} {} {} ({})", pair.arm, verb, name_of(pair.verdict), ratio));
  }
  return join(clauses, "; ");
}

std::string_view why_no_verdict(const Summary& summary) {
  const auto any_row = [&](const auto& holds) { return std::ranges::any_of(summary.rows, holds); };
  if (!any_row([](const Summary::Row& row) { return row.trials > 0; })) return "no trial has run";
  if (summary.arms.size() < 2) return "it takes two arms to compare";
  if (summary.workers.back() == 1) return "one worker has nobody to exchange with; add a larger count to --workers";
  if (any_row(
          [](const Summary::Row& row) { return row.requested && row.workers > 1 && row.trials > 0 && !row.figures; })) {
    return "trials failed or gave a wrong result";
  }
  if (any_row([](const Summary::Row& row) { return row.trials == 0 || row.warnings.contains("incomplete"); })) {
    return "too few of the planned trials have run";
  }
  return "one repeat gives no interval; use --repeats 3 or more";
}

}  // namespace

std::string format_figure(double value) {
  const double size = std::abs(value);
  if (size < 1e-9) return "0";  // what rounding leaves of a difference between equals
  if (size < 1e-3 || !(size < 1e7)) return fmt::format("{:.2e}", value);
  const int decimals = 2 - static_cast<int>(std::floor(std::log10(size * 1.0005)));
  return fmt::format("{:.{}f}", value, std::max(decimals, 0));
}

std::string format_ratio(double ratio) {
  if (ratio <= 0.1 || ratio >= 10) return format_figure(ratio);
  const double gap = std::abs(ratio - 1);
  return fmt::format("{:.{}f}", ratio, gap < 1e-9 || gap >= 1e-3 ? 3 : gap >= 1e-4 ? 4 : 6);
}

Statement state_verdict(const Summary& summary) {
  std::vector<Summary::Pair> pairs;
  for (const Summary::Pair& pair : summary.pairs) {
    if (pair.verdict == Verdict::kNone) continue;
    if (!pairs.empty() && pairs.back().workers != pair.workers) pairs.clear();
    pairs.push_back(pair);
  }
  if (pairs.empty()) return {"No verdict is possible", std::string(why_no_verdict(summary))};
  const Summary::Pair& first = pairs.front();
  const std::string where =
      fmt::format("At {} workers{}, ", first.workers,
                  summary.has_warning("oversubscribed", first.workers) ? " (oversubscribed)" : "");
  if (pairs.size() == 1) return {where + state_one(first), ratio_with_interval(first.ratio, true)};
  return {where + "compared with " + first.baseline, state_several(pairs)};
}

std::string_view explain_warning(std::string_view warning) {
  constexpr std::pair<std::string_view, std::string_view> kExplanations[] = {
      {"oversubscribed",
       "the ranks had more threads than the machine has cores, so throughput and efficiency show the shortage of "
       "cores, not how a cluster scales. Compare arms at one worker count, or lower --workers or --threads."},
      {"bytes-modelled",
       "the backend's bytes cannot be counted, so they come from a schedule. Quote them as an estimate."},
      {"unsteady",
       "the steps of a trial differed grossly or drifted. Raise --warmup, and stop other work on the machine."},
      {"outlier",
       "one trial was far from the others. It is kept, and widens the interval. Stop other work on the machine, or "
       "raise --repeats."},
      {"steal", "the hypervisor took over 5% of the processor time during a trial. Run again on a quieter machine."},
      {"incomplete", "fewer trials ran than were planned, so intervals are wider or missing. Let the run finish."}};
  for (const auto& [name, explanation] : kExplanations) {
    if (name == warning) return explanation;
  }
  return {};
}

}  // namespace lockstep
