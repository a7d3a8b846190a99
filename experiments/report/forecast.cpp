#include "experiments/report/forecast.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/report/format.h"
#include "experiments/report/text_table.h"
#include "experiments/report/verdict.h"
#include "proto/results.pb.h"

namespace lockstep {
namespace {

/// Arms within this of each other are not told apart. The simulator's mean error against emulated runs is less.
constexpr double kTooClose = 0.03;

bool fits_poorly(const Summary& summary) {
  double errors = 0;
  for (const Summary::FitPoint& point : summary.fit) errors += std::abs(point.error());
  return errors > kPoorFit * static_cast<double>(summary.fit.size());
}

std::string describe_fit(const Summary& summary, const proto::Forecast& forecast) {
  std::vector<double> errors;
  std::uint32_t most_workers = 0;
  for (const Summary::FitPoint& point : summary.fit) {
    errors.push_back(100 * std::abs(point.error()));
    most_workers = std::max(most_workers, point.workers);
  }
  std::string text = fmt::format(
      "Calibrated on {}. Fitted: {}. The error that remains at its {} is {:.1f}% on average and {:.1f}% at worst.",
      forecast.calibrated_on(),
      forecast.fitted().empty() ? "nothing, since all was given"
                                : format_list({forecast.fitted().begin(), forecast.fitted().end()}),
      counted(errors.size(), "point"), mean(errors), std::ranges::max(errors));
  if (fits_poorly(summary)) text += " So the model does not describe these figures: check the arm, link and batch.";
  if (std::cmp_less_equal(errors.size(), forecast.fitted_size())) {
    text += " With no more points than fitted quantities, a small error proves nothing.";
  }
  if (summary.workers.back() > most_workers) {
    text += fmt::format(" The points end at {}; beyond that, it is extrapolation.", counted(most_workers, "worker"));
  }
  return text;
}

std::string describe_omissions(const proto::Experiment& experiment) {
  const proto::Links& links = experiment.links();
  std::vector<std::string> absent;
  if (links.latency_s() == 0 && links.host_latency_s() == 0) absent.emplace_back("latency");
  if (experiment.replay().jitter() == 0) absent.emplace_back("jitter");
  if (links.copy_rate() == 0 && links.sum_rate() == 0) absent.emplace_back("the hosts' copying and summing");
  absent.emplace_back("congestion in the switch");
  absent.emplace_back("input");
  return "It leaves out " + format_list(absent) +
         ". Each would add time, and more as a cluster grows, unless a calibration has stood in for it.";
}

/// Its rows go where the prediction has none of its own.
void add_run(Summary& summary, const Summary& run) {
  const auto is_predicted = [&](std::uint32_t workers) { return std::ranges::count(summary.workers, workers) > 0; };
  std::erase_if(summary.rows,
                [](const Summary::Row& row) { return row.control && !row.requested && row.workers == 1; });
  std::ranges::copy_if(run.rows, std::back_inserter(summary.rows),
                       [&](const auto& row) { return !is_predicted(row.workers); });
  std::ranges::copy_if(run.pairs, std::back_inserter(summary.pairs),
                       [&](const auto& pair) { return !is_predicted(pair.workers); });
  std::set<std::uint32_t> counts(summary.workers.begin(), summary.workers.end());
  counts.insert(run.workers.begin(), run.workers.end());
  summary.workers.assign(counts.begin(), counts.end());
  std::ranges::stable_sort(summary.rows, {}, &Summary::Row::workers);
  std::ranges::stable_sort(summary.pairs, {}, &Summary::Pair::workers);
  summary.problems = run.problems;
  summary.conditions +=
      fmt::format(" It extends a run of up to {}. {}", counted(run.workers.back(), "worker"), run.conditions);
}

std::string names_of(std::span<const Summary::Row* const> rows) {
  std::vector<std::string> names;
  for (const Summary::Row* row : rows) names.push_back(row->arm);
  return format_list(names);
}

std::string format_bottlenecks(const Summary& summary) {
  const std::string target = fmt::format("for {:g}% efficiency", 100 * summary.target_efficiency.value_or(0));
  TextTable table({{"", "arm", true},
                   {"", "workers"},
                   {"", "bottleneck", true},
                   {"busy, of", "the step"},
                   {"least rate", target, true}});
  bool any = false;
  for (const Summary::Row& row : summary.rows) {
    if (row.bottleneck.empty() && !row.need) continue;
    any = true;
    table.add({row.arm, std::to_string(row.workers), row.bottleneck,
               fmt::format("{:.0f}%", 100 * row.bottleneck_ms / row.figures->step_ms),
               row.need ? describe_need(*row.need) : ""});
  }
  return any ? table.format() : "";
}

std::string format_fit(const Summary& summary) {
  if (summary.fit.empty()) return "";
  TextTable table(
      {{"fitted to", "arm", true}, {"", "workers"}, {"", "size"}, {"given", "ms"}, {"predicted", "ms"}, {"", "error"}});
  for (const Summary::FitPoint& point : summary.fit) {
    table.add({point.arm, std::to_string(point.workers), format_bytes(point.bytes), format_figure(point.given_ms),
               format_figure(point.predicted_ms), fmt::format("{:+.1f}%", 100 * point.error())});
  }
  return table.format();
}

std::string format_map(const Summary& summary) {
  if (summary.variants.empty()) return "";
  TextTable table({{"", "fastest", true},
                   {"", "compute", true},
                   {"", "link"},
                   {"", "images/s"},
                   {"effi-", "ciency"},
                   {"over the", "next arm"}});
  std::uint32_t workers = 0;
  for (const Summary::Variant& variant : summary.variants) {
    const auto ranking = rank_arms(variant.rows);
    if (ranking.empty()) continue;
    workers = ranking.front()->workers;
    const std::size_t winners = count_winners(ranking);
    const Summary::Figures& best = *ranking.front()->figures;
    table.add({names_of(std::span(ranking).first(winners)), variant.compute,
               variant.link_rate > 0 ? format_rate(variant.link_rate) : "", format_figure(best.images_per_s.value),
               fmt::format("{:.0f}%", 100 * best.efficiency.value_or(0)),
               winners < ranking.size() ? format_ratio(ranking[winners]->figures->step_ms / best.step_ms) + "×" : ""});
  }
  return format_paragraph(fmt::format("Which arm wins where, at {}. The tables above are of the first line.",
                                      counted(workers, "worker"))) +
         table.format();
}

}  // namespace

void add_forecast(Summary& summary, const proto::Results& results) {
  const proto::Forecast& forecast = results.forecast();
  if (results.experiment().target_efficiency() > 0)
    summary.target_efficiency = results.experiment().target_efficiency();
  if (forecast.has_extended()) add_run(summary, summarize(forecast.extended()));
  for (const proto::Forecast::Point& point : forecast.points()) {
    summary.fit.push_back(
        {printable(point.arm()), point.workers(), point.bytes(), 1e3 * point.given_s(), 1e3 * point.predicted_s()});
  }
  for (int index = 0; const proto::Results& variant : forecast.variants()) {
    const int links = forecast.variants_size() / forecast.computes_size();
    summary.variants.push_back({printable(forecast.computes(index++ / links)), variant.experiment().links().link_rate(),
                                summarize(variant).rows});
  }

  summary.notes = {summary.fit.empty()
                       ? "It is not calibrated: it stays within a few per cent of emulated runs, but real "
                         "clusters of 128 GPUs have been a tenth slower. Give --calibrate if you have figures."
                       : describe_fit(summary, forecast)};
  summary.notes.insert(summary.notes.end(), forecast.notes().begin(), forecast.notes().end());
  if (!summary.fit.empty() && results.experiment().workers_per_host() == 0) {
    summary.notes.emplace_back(
        "However many, all workers share one host. For several, give --workers-per-host and --link.");
  }
  summary.notes.push_back(describe_omissions(results.experiment()));
  for (std::string& note : summary.notes) note = printable(note);
}

std::vector<const Summary::Row*> rank_arms(const std::vector<Summary::Row>& rows) {
  std::vector<const Summary::Row*> ranking;
  for (const Summary::Row& row : rows) {
    if (!row.requested || !row.figures || !row.predicted()) continue;
    if (!ranking.empty() && row.workers > ranking.back()->workers) ranking.clear();
    ranking.push_back(&row);
  }
  // The control is no contender.
  if (ranking.size() > 1) std::erase_if(ranking, [](const Summary::Row* row) { return row->control; });
  std::ranges::stable_sort(ranking, {}, [](const Summary::Row* row) { return row->figures->step_ms; });
  return ranking;
}

std::size_t count_winners(const std::vector<const Summary::Row*>& ranking) {
  return std::ranges::count_if(ranking, [&](const Summary::Row* row) {
    return row->figures->step_ms <= (1 + kTooClose) * ranking.front()->figures->step_ms;
  });
}

Statement state_prediction(const Summary& summary) {
  const auto ranking = rank_arms(summary.rows);
  if (ranking.empty()) return {"Nothing is predicted", "no trial was simulated"};
  const Summary::Row& best = *ranking.front();
  const std::size_t winners = count_winners(ranking);
  const std::string who = winners > 3 ? counted(winners, "arm") : names_of(std::span(ranking).first(winners));
  const std::string efficiency = fmt::format("{:.0f}% efficiency", 100 * best.figures->efficiency.value_or(0));
  Statement statement{fmt::format("At {}, {} ", counted(best.workers, "worker"), who),
                      fmt::format("{} images/s", format_figure(best.figures->images_per_s.value))};
  if (ranking.size() == 1) {
    statement.finding += "is predicted to reach " + efficiency;
  } else {
    statement.finding += winners > 1          ? "are predicted to be too close to call"
                         : ranking.size() > 2 ? "is predicted to be the fastest"
                                              : "is predicted to be faster than " + ranking.back()->arm;
    statement.evidence += ", at " + efficiency;
  }
  if (winners < ranking.size()) {
    const Summary::Row& next = *ranking[winners];
    statement.evidence += fmt::format(", {}× the throughput of {}",
                                      format_ratio(next.figures->step_ms / best.figures->step_ms), next.arm);
    if (!next.bottleneck.empty()) statement.evidence += ", whose bottleneck is " + next.bottleneck;
  } else if (ranking.size() == 1 && !best.bottleneck.empty()) {
    statement.evidence += "; its bottleneck is " + best.bottleneck;
  }
  if (best.need && summary.target_efficiency) {
    statement.evidence +=
        fmt::format("; for {:g}% efficiency {} needs {}", 100 * *summary.target_efficiency, best.arm,
                    best.need->least_rate > 0 ? describe_need(*best.need) : "more than a faster link");
  }
  if (fits_poorly(summary)) statement.evidence += "; but the calibration failed, so do not trust this";
  return statement;
}

std::string describe_need(const Summary::Need& need) {
  if (need.least_rate == 0) return fmt::format("none; at best {:.1f}%", std::floor(1e3 * need.best_efficiency) / 10);
  const double last_digit = std::pow(10, std::floor(std::log10(8 * need.least_rate)) - 2) / 8;
  const std::string rate =
      format_rate(std::ceil(need.least_rate / last_digit) * last_digit);  // up, so that it suffices
  return need.link == "link" ? rate : rate + " inside the host";
}

std::string format_forecast(const Summary& summary) {
  std::vector sections{summary.reproduction ? "" : format_bottlenecks(summary), format_map(summary),
                       format_fit(summary), std::string()};
  for (const std::string& note : summary.notes) sections.back() += format_paragraph(note, 4);
  std::erase(sections, "");
  return join(sections, "\n");
}

}  // namespace lockstep
