#include "experiments/report/wording.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/report/forecast.h"
#include "experiments/report/reproduction.h"
#include "experiments/report/typesetting.h"

namespace lockstep {
namespace {

using Verdict = Summary::Verdict;

constexpr std::size_t kLongestSentence = 200;

std::string state_one(const Summary::Pair& pair) {
  if (pair.verdict == Verdict::kNoDetectableDifference) {
    return fmt::format("{} shows no detectable difference from {}", pair.arm, pair.baseline);
  }
  return fmt::format("{} is {} than {}", pair.arm, name_of(pair.verdict), pair.baseline);
}

/// The arms that share a verdict.
struct Group {
  Verdict verdict;
  std::vector<std::string> arms;
  std::vector<double> ratios;
  bool named = true;

  [[nodiscard]] std::string subject() const { return named ? format_list(arms) : counted(arms.size(), "arm"); }

  [[nodiscard]] std::string clause(std::string_view of_what) const {
    const bool one = arms.size() == 1;
    if (verdict == Verdict::kNoDetectableDifference) {
      return fmt::format("{} {} {}", subject(), one ? "shows" : "show", name_of(verdict));
    }
    const auto [least, most] = std::ranges::minmax(ratios);
    return fmt::format("{} {} {} ({}{}×{})", subject(), one ? "is" : "are", name_of(verdict),
                       one ? "" : format_ratio(least) + "× to ", format_ratio(most), of_what);
  }
};

/// Where the names do not fit in `room`, the longest lists of them give way to counts.
std::string state_several(const std::vector<Summary::Pair>& pairs, std::string_view of_what, std::size_t room) {
  std::vector<Group> groups;
  for (const Verdict verdict : {Verdict::kFaster, Verdict::kSlower, Verdict::kNoDetectableDifference}) {
    Group group{verdict};
    for (const Summary::Pair& pair : pairs) {
      if (pair.verdict != verdict) continue;
      group.arms.push_back(pair.arm);
      group.ratios.push_back(pair.ratio.value);
    }
    if (!group.arms.empty()) groups.push_back(std::move(group));
  }
  const auto saving = [](const Group& group) {
    return std::ssize(group.subject()) - std::ssize(counted(group.arms.size(), "arm"));
  };
  while (true) {
    std::vector<std::string> clauses;
    clauses.reserve(groups.size());
    for (const Group& group : groups) clauses.push_back(group.clause(clauses.empty() ? of_what : ""));
    const auto longest = std::ranges::max_element(groups, {}, saving);
    std::string text = join(clauses, "; ");
    if (columns_of(text) <= room || saving(*longest) <= 0) return text;
    longest->named = false;
  }
}

/// The winner at the largest size is often the loser at small ones, which a verdict must not hide.
std::string state_reversals(const Summary& summary, const std::vector<Summary::Pair>& judged) {
  const auto is_clear = [](const Summary::Pair& pair) {
    return pair.verdict == Verdict::kFaster || pair.verdict == Verdict::kSlower;
  };
  const bool undecided = std::ranges::none_of(judged, is_clear);
  std::set<Summary::Size> sizes;
  for (const Summary::Pair& pair : summary.pairs) {
    const auto last = std::ranges::find(judged, pair.arm, &Summary::Pair::arm);
    if (last == judged.end() || pair.workers != last->workers || !is_clear(pair)) continue;
    if (undecided || (is_clear(*last) && pair.verdict != last->verdict)) sizes.insert(pair.size);
  }
  if (sizes.empty()) return "";
  const char* what = undecided            ? "a difference shows"
                     : judged.size() == 1 ? "this is reversed"
                                          : "some of this is reversed";
  return fmt::format("; {} at {}", what, counted(sizes.size(), "smaller size"));
}

std::string state_place(const Summary& summary, std::uint32_t workers, Summary::Size size) {
  return fmt::format("At {}{}, ", format_place(workers, size),
                     summary.has_warning("oversubscribed", workers) ? " (oversubscribed)" : "");
}

/// Timing the exchange of a single arm is a question in itself.
std::optional<Statement> state_lone_exchange(const Summary& summary) {
  if (summary.arms.size() != 1 || !summary.problems.empty()) return std::nullopt;
  const auto row = std::find_if(summary.rows.rbegin(), summary.rows.rend(), [](const Summary::Row& each) {
    return each.figures && each.figures->busbw_gb_s && !each.distorted();
  });
  if (row == summary.rows.rend()) return std::nullopt;
  return Statement{fmt::format("{}{} takes {} ms", state_place(summary, row->workers, row->size), row->arm,
                               format_figure(row->figures->exchange_ms.value)),
                   fmt::format("a bus bandwidth of {} GB/s", format_figure(*row->figures->busbw_gb_s))};
}

std::string_view why_no_verdict(const Summary& summary) {
  const auto any_row = [&](const auto& holds) { return std::ranges::any_of(summary.rows, holds); };
  if (!any_row([](const Summary::Row& row) { return row.trials > 0; })) return "no trial has run";
  if (any_row(std::mem_fn(&Summary::Row::lagged))) return "the machine did not keep up";
  if (any_row(std::mem_fn(&Summary::Row::distorted))) return "the messages were too small to emulate";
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

std::string format_place(std::uint32_t workers, Summary::Size size) {
  return counted(workers, "worker") + (size ? " and " + format_bytes(*size) : "");
}

std::string format_list(std::vector<std::string> items) {
  if (items.size() < 2) return join(items, "");
  const std::string last = std::move(items.back());
  items.pop_back();
  return join(items, ", ") + " and " + last;
}

Statement state_verdict(const Summary& summary) {
  if (summary.reproduction) return state_agreement(summary);
  if (summary.is_predicted()) return state_prediction(summary);
  if (const auto statement = state_lone_exchange(summary)) return *statement;
  std::vector<Summary::Pair> pairs;
  for (const Summary::Pair& pair : summary.pairs) {
    if (pair.verdict == Verdict::kNone) continue;
    if (!pairs.empty() && (pairs.back().workers != pair.workers || pairs.back().size != pair.size)) pairs.clear();
    pairs.push_back(pair);
  }
  if (pairs.empty()) return {"No verdict is possible", std::string(why_no_verdict(summary))};
  const Summary::Pair& first = pairs.front();
  const std::string where = state_place(summary, first.workers, first.size);
  const std::string_view of_what = summary.is_exchange() ? " the speed" : " the throughput";
  const std::string reversals = state_reversals(summary, pairs);
  if (pairs.size() == 1) {
    const auto& [ratio, interval] = first.ratio;
    return {where + state_one(first),
            fmt::format("{}×{}, 95% interval {} to {}{}", format_ratio(ratio), of_what, format_ratio(interval->low),
                        format_ratio(interval->high), reversals)};
  }
  const std::string finding = where + "compared with " + first.baseline;
  const std::size_t used = std::min(columns_of(Statement{finding, reversals}.sentence()), kLongestSentence);
  return {finding, state_several(pairs, of_what, kLongestSentence - used) + reversals};
}

std::string_view explain_warning(std::string_view warning) {
  constexpr std::pair<std::string_view, std::string_view> kExplanations[] = {
      {"oversubscribed",
       "the ranks had more threads than the machine has cores, so the figures show the shortage of "
       "cores, not how a cluster scales. Compare arms at one worker count, or lower --workers or --threads."},
      {"shared-gpu",
       "several workers took turns on one GPU, so the figures show that, not how GPUs scale. Lower --workers."},
      {"pinned",
       "the launcher bound a rank to no more cores than it has threads, so the exchange took turns with the compute. "
       "Unbind the ranks (mpirun --bind-to none, srun --cpu-bind=none), or give each more cores than --threads."},
      {"layout-differs",
       "the ranks were not on the hosts that the topologies, byte counts and bounds assume: workers in equal blocks, "
       "and "
       "each dedicated server alone. The times are as measured."},
      {"mixed-hardware",
       "the workers had different processors or GPUs, so the slowest set the pace. Use hosts of one kind."},
      {"other-network",
       "the library's own variables, or an RDMA device, may have given this arm another network than the others had. "
       "lockstep doctor says which."},
      {"clock-uncertain",
       "the hosts' clocks were matched only to within over 10% of a step, which blurs the waits, and the common start "
       "of an exchange. Use larger sizes."},
      {"bytes-modelled",
       "the backend's bytes cannot be counted, so they come from a schedule, and in a prediction so do its times. "
       "Quote them as an estimate."},
      {"no-limit",
       "nothing that this arm uses has a rate or a latency, so its exchange is predicted to cost nothing. Give "
       "--host-link."},
      {"bytes-unknown",
       "the plug-in neither uses lockstep's transports nor publishes a schedule, so the bytes on its busiest link are "
       "left empty. Its times are not affected."},
      {"estimated",
       "the replayed time is not that of this model at this batch, but was derived from another in proportion to the "
       "work. Real GPUs are less efficient at small batches. Record a profile with lockstep profile."},
      {"emulation-lagged",
       "this machine did not keep up with the emulated cluster, so the times are too long, and give no verdict. Stop "
       "other work, or raise --slowdown; with real compute, choose slower links."},
      {"emulation-coarse",
       "the messages were so small that packets and headers distort the times, and real links would add latency, which "
       "emulated ones lack. Use larger sizes, or lower --shrink."},
      {"replay-lagged",
       "this machine could not write the gradients as fast as the replayed device, so the times are too long, and give "
       "no verdict. Give a --link, so that the run can be scaled down."},
      {"unsteady",
       "the steps of a trial differed grossly or drifted. Raise --warmup, and stop other work on the machine."},
      {"input-bound",
       "the workers waited for their input for over 5% of a step, so the figures show the disk and the decoding, and "
       "hide the exchange. Leave cores free with a lower --threads (on GPUs, raise it), or compare backends on "
       "synthetic data."},
      {"older-version",
       "an older lockstep ran some of these trials, and a newer one resumed the experiment, so the times may also show "
       "what changed between the two. For a verdict, run it again from the start."},
      {"resumed",
       "the trial went on from a checkpoint. Its first steps after that had no warm-up, and are timed. The weights are "
       "not affected."},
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
