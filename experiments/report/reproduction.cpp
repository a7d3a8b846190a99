#include "experiments/report/reproduction.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/report/conditions.h"
#include "experiments/report/format.h"
#include "experiments/report/text_table.h"
#include "experiments/report/verdict.h"
#include "proto/results.pb.h"

namespace lockstep {
namespace {

template <class Item>
void append(std::vector<Item>& all, const std::vector<Item>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

std::string describe_all(const proto::Reproduction& reproduction) {
  proto::Results pooled = reproduction.experiments(0);
  pooled.clear_trials();
  for (const proto::Results& experiment : reproduction.experiments())
    pooled.mutable_trials()->MergeFrom(experiment.trials());
  const bool calibrated = pooled.forecast().points_size() > 0;  // then each experiment has a cluster of its own
  return printable((calibrated ? "Nothing ran." : describe_setting(pooled)) + " " +
                   join({reproduction.notes().begin(), reproduction.notes().end()}, " "));
}

void add_series(Summary& summary, const proto::Reproduction::Series& series, const proto::Experiment& experiment) {
  const std::string arm = printable(series.arm());
  summary.arms.push_back(arm);
  summary.reproduction->labels.push_back(printable(series.label()));
  for (const proto::Reproduction::Point& point : series.published()) {
    const Summary::Row* row = summary.find(arm, point.workers());
    if (row == nullptr) continue;
    summary.reproduction->published.push_back(
        {printable(series.system()), arm, point.workers(), point.images_per_s(), point.comm_cost_ms(),
         row->figures && !row->distorted() ? std::optional(row->figures->images_per_s.value) : std::nullopt,
         point.workers() <= series.fitted_up_to()});
  }
  const Summary::Row& largest = *summary.find(arm, summary.workers.back());
  if (series.one_server() && largest.figures && largest.workers > experiment.workers_per_host()) {
    summary.reproduction->one_server_limit =
        experiment.links().link_rate() / static_cast<double>(largest.figures->bytes) * experiment.work().batch();
  }
}

}  // namespace

Summary summarize_reproduction(const proto::Results& results) {
  const proto::Reproduction& reproduction = results.reproduction();
  Summary summary{.command = "reproduce",
                  .origin = printable(results.origin()),
                  .conditions = describe_all(reproduction),
                  .replayed = true,
                  .reproduction = Summary::Reproduction{printable(reproduction.title())}};
  for (const proto::Results& experiment : reproduction.experiments()) {
    Summary part = summarize(experiment);
    std::erase_if(part.rows, [](const Summary::Row& row) { return !row.requested && row.warnings.empty(); });
    summary.workers = part.workers;
    append(summary.rows, part.rows);
    append(summary.pairs, part.pairs);
    append(summary.problems, part.problems);
    if (!part.fit.empty()) summary.notes.push_back(part.notes.front());
  }
  std::ranges::stable_sort(summary.rows, {}, &Summary::Row::workers);
  for (const auto& series : reproduction.series())
    add_series(summary, series, reproduction.experiments(0).experiment());
  return summary;
}

Statement state_agreement(const Summary& summary) {
  const Summary::Reproduction& reproduction = *summary.reproduction;
  std::vector<double> errors;
  std::size_t missing = 0;
  std::size_t fitted = 0;
  for (const Summary::Published& bar : reproduction.published) {
    missing += bar.ours ? 0 : 1;
    fitted += bar.ours && bar.fitted ? 1 : 0;
    if (bar.ours && !bar.fitted) errors.push_back(100 * std::abs(bar.error()));
  }
  Statement statement{reproduction.title + ", " + summary.origin, "no published bar can be compared"};
  if (!errors.empty()) {
    statement.evidence =
        fmt::format("{}{} {} met within {:.1f}%, and {:.1f}% on average", counted(errors.size(), "published bar"),
                    fitted > 0 ? " that it was not fitted to" : "", errors.size() == 1 ? "is" : "are",
                    std::ranges::max(errors), mean(errors));
  }
  if (missing > 0) statement.evidence += fmt::format("; {} failed, lagged or did not run", missing);
  if (reproduction.one_server_limit) {
    statement.evidence +=
        fmt::format("; one server stops scaling near {} images/s, whose gradients fill the one link into its host",
                    format_figure(*reproduction.one_server_limit));
  }
  return statement;
}

std::string format_errors(const Summary& summary) {
  TextTable table({{"", "system", true},
                   {"", "workers"},
                   {"published", "images/s"},
                   {summary.origin, "images/s"},
                   {"", "error"},
                   {"", "", true}});
  for (const Summary::Published& bar : summary.reproduction->published) {
    table.add({bar.system, std::to_string(bar.workers), format_figure(bar.images_per_s),
               bar.ours ? format_figure(*bar.ours) : "", bar.ours ? fmt::format("{:+.1f}%", 100 * bar.error()) : "",
               bar.fitted ? "fitted" : ""});
  }
  return table.format();
}

}  // namespace lockstep
