#include "experiments/report/charts/chart.h"

#include <map>

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/report/charts/exchange_plot.h"
#include "experiments/report/charts/learning_plot.h"
#include "experiments/report/charts/scaling_plot.h"
#include "experiments/report/learning.h"
#include "experiments/report/wording.h"

namespace lockstep {
namespace {

constexpr double kMargin = 24;

std::string explain_marks(const Summary& summary, const ScalingPlot& plot) {
  std::string text = "Bars: the images a second of all workers together.";
  if (plot.has_costs()) {
    text +=
        " Lines: communication cost, the time of a step less that of a run with no exchange at the same worker "
        "count; noise can take it below zero.";
  }
  if (summary.reproduction) text += " A cost above the axis is given as a number.";
  if (plot.has_intervals()) text += " Whiskers: 95% intervals over the repeats, with an arrow if they leave the axis.";
  if (plot.has_intervals() && plot.is_crowded()) text += " Those of the lines are in results.csv.";
  if (summary.one_worker_images_per_s) text += " Ideal scaling: N times the throughput of one worker with no exchange.";
  return text;
}

std::string explain_marks(const Summary& summary, const ExchangePlot& plot) {
  std::string text =
      "Time: the median over steps of the slowest rank's. Bus bandwidth, as in nccl-tests: size over time, times "
      "2(N−1)/N for N workers, so 0 for one; a GB is 10⁹ bytes.";
  if (plot.has_whiskers()) text += " Whiskers: 95% intervals over the repeats, with an arrow if they leave the axis.";
  std::set<std::string> faults;
  for (const Summary::Problem& problem : summary.problems) {
    faults.insert(fmt::format("{} {}", problem.arm, name_of(problem.status)));
  }
  if (!faults.empty()) text += " A red × marks a missing result: " + join({faults.begin(), faults.end()}, "; ") + ".";
  return text;
}

std::string explain_marks(const Summary& summary, const LearningPlot& /*plot*/) {
  return summary.recipe + " " + kLearningMethod + " The training loss is the mean over the epoch's steps.";
}

/// A chart travels without its table, so it carries the warnings too.
std::string list_warnings(const Summary& summary) {
  std::map<std::string, std::set<std::uint32_t>> places;
  std::map<std::string, std::size_t> rows;
  for (const Summary::Row& row : summary.rows) {
    for (const std::string& warning : row.warnings) {
      places[warning].insert(row.workers);
      ++rows[warning];
    }
  }
  std::vector<std::string> parts;
  for (const auto& [warning, counts] : places) {
    std::vector<std::string> numbers;
    for (const std::uint32_t workers : counts) numbers.push_back(std::to_string(workers));
    parts.push_back(fmt::format("{}{} at {} worker{}", warning,
                                warning == "oversubscribed" ? " (more threads than cores)" : "", join(numbers, ", "),
                                *counts.rbegin() == 1 ? "" : "s"));
    if (summary.sizes.size() > 1) parts.back() += fmt::format(" ({} of {} points)", rows[warning], summary.rows.size());
  }
  return parts.empty() ? "" : "Warnings: " + join(parts, "; ") + ".";
}

template <class Plot>
std::string draw_page(const Summary& summary) {
  svg::Canvas canvas;
  const Plot plot(canvas, summary);
  const double width = plot.width();
  const Statement verdict = summary.has_epochs() ? state_learning(summary) : state_verdict(summary);

  double y = canvas.paragraph({kMargin, kMargin - 4}, width, verdict.finding, {.size = 19, .bold = true});
  y = canvas.paragraph({kMargin, y}, width, verdict.evidence, {.size = 14, .colour = svg::kMutedInk});
  y = svg::draw_legend(canvas, {kMargin, y + 14}, width, plot.legend());
  y = plot.draw({kMargin, y + 28}) + 10;
  for (const std::string& text : {summary.conditions, explain_marks(summary, plot), list_warnings(summary)}) {
    if (!text.empty()) y = canvas.paragraph({kMargin, y + 4}, width, text, {.size = 11.5, .colour = svg::kMutedInk});
  }
  return canvas.finish(width + 2 * kMargin, y + kMargin - 4, verdict.sentence(), summary.conditions);
}

}  // namespace

std::string draw_chart(const Summary& summary) {
  if (summary.has_epochs()) return draw_page<LearningPlot>(summary);
  return summary.is_exchange() ? draw_page<ExchangePlot>(summary) : draw_page<ScalingPlot>(summary);
}

}  // namespace lockstep
