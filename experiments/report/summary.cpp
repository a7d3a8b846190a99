#include "experiments/report/summary.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "common/base/text.h"
#include "experiments/report/conditions.h"
#include "experiments/report/consistency.h"
#include "experiments/report/trial_figures.h"
#include "experiments/stats/irregularity.h"
#include "proto/results.pb.h"

namespace lockstep {
namespace {

using Status = Summary::Status;
using Verdict = Summary::Verdict;

constexpr double kMostSteal = 0.05;
constexpr double kStepTolerance = 0.5;
constexpr double kStepToleranceOnSharedCores = 1.0;

/// A row in the making.
struct Cell {
  Summary::Row row;
  std::map<std::uint32_t, double> step_ms;  // by repeat; empty unless the row is OK
};

Status status_of(const proto::TrialResult& result) {
  switch (result.status()) {
    case proto::TrialResult::OK:
      return Status::kOk;
    case proto::TrialResult::FAILED:
      return Status::kFailed;
    case proto::TrialResult::WRONG:
      return Status::kWrong;
    default:
      return Status::kSkipped;
  }
}

/// The mean step gives the throughput, so that the two agree. The interval has the relative width of Student's on
/// the logarithms, which keeps it positive however few the trials.
Estimate estimate_throughput(const std::vector<double>& step_ms, std::uint64_t global_batch) {
  const double throughput = static_cast<double>(global_batch) * 1e3 / mean(step_ms);
  const auto [centre, interval] = estimate_geometric_mean(step_ms);
  if (!interval) return {throughput};
  const double factor = interval->high / centre;
  return {throughput, Interval{throughput / factor, throughput * factor}};
}

void add_figures(Cell& cell, const std::vector<const proto::TrialResult*>& trials, const proto::Arm& arm,
                 std::uint32_t warmup) {
  std::set<std::string>& warnings = cell.row.warnings;
  const double tolerance = warnings.contains("oversubscribed") ? kStepToleranceOnSharedCores : kStepTolerance;
  const auto count = static_cast<double>(trials.size());
  Summary::Figures figures;
  std::vector<double> samples;
  std::vector<double> all_steps;
  for (const proto::TrialResult* result : trials) {
    const TrialFigures trial = measure_trial(*result, warmup);
    samples.push_back(1e3 * mean(trial.slowest_steps));
    cell.step_ms[result->trial().repeat()] = samples.back();
    all_steps.insert(all_steps.end(), trial.slowest_steps.begin(), trial.slowest_steps.end());
    figures.compute_ms += 1e3 * trial.compute_s / count;
    figures.exposed_ms += 1e3 * trial.exposed_s / count;
    if (arm.backend() != "none") figures.wait_ms += 1e3 * trial.wait_s / count;  // its workers wait for nobody
    figures.exchange_ms += 1e3 * trial.exchange_s / count;
    figures.setup_s += result->setup_s() / count;
    figures.first_loss += trial.first_loss / count;
    figures.last_loss += trial.last_loss / count;
    figures.bytes = result->trial().gradient_bytes();
    figures.busiest_link_bytes = std::max<std::uint64_t>(figures.busiest_link_bytes, result->busiest_link_bytes());
    if (is_unsteady(trial.mean_steps, tolerance)) warnings.insert("unsteady");
    if (result->steal_fraction() > kMostSteal) warnings.insert("steal");
  }
  if (has_outlier(samples)) warnings.insert("outlier");
  figures.step_ms = mean(samples);
  figures.step_p99_ms = 1e3 * quantile(std::move(all_steps), 0.99);
  figures.images_per_s = estimate_throughput(samples, cell.row.global_batch);
  cell.row.figures = figures;
}

Cell gather_cell(const proto::Results& results, const proto::Arm& arm, std::uint32_t workers) {
  const proto::Experiment& experiment = results.experiment();
  Cell cell{.row = {.arm = printable(arm.name()),
                    .workers = workers,
                    .control = arm.control(),
                    .requested = !arm.implicit() && std::ranges::binary_search(experiment.workers(), workers),
                    .global_batch = global_batch_of(results, workers)}};
  Summary::Row& row = cell.row;
  std::vector<const proto::TrialResult*> trials;
  for (const proto::TrialResult& result : results.trials()) {
    const Status status = status_of(result);
    if (result.trial().workers() != workers || result.trial().arm() != arm.name() || status == Status::kSkipped)
      continue;
    trials.push_back(&result);
    row.status = std::max(row.status, status);
    row.dedicated_servers = result.trial().dedicated_servers();
    for (const std::string& warning : result.warnings()) row.warnings.insert(printable(warning));
  }
  row.trials = trials.size();
  if (row.status != Status::kOk) return cell;
  if (row.trials < experiment.repeats()) row.warnings.insert("incomplete");
  add_figures(cell, trials, arm, experiment.warmup());
  return cell;
}

/// `combine` of the two step times in each repeat that has both. What slowed a whole repeat then drops out.
template <class Combine>
std::vector<double> paired(const Cell& first, const Cell& second, Combine combine) {
  std::vector<double> samples;
  for (const auto& [repeat, step_ms] : first.step_ms) {
    const auto other = second.step_ms.find(repeat);
    if (other != second.step_ms.end()) samples.push_back(combine(step_ms, other->second));
  }
  return samples;
}

Verdict judge(const Estimate& ratio, std::uint32_t workers) {
  constexpr double kRounding = 1e-9;  // equal arms without noise must not differ in the last bit
  if (workers == 1 || !ratio.interval) return Verdict::kNone;
  if (ratio.interval->low > 1 + kRounding) return Verdict::kFaster;
  if (ratio.interval->high < 1 - kRounding) return Verdict::kSlower;
  return Verdict::kNoDetectableDifference;
}

/// Adds the rows and pairs of one worker count.
void add_cells(Summary& summary, std::vector<Cell> cells) {
  const auto control = std::ranges::find_if(cells, [](const Cell& cell) { return cell.row.control; });
  const auto baseline = std::ranges::find_if(cells, [](const Cell& cell) { return cell.row.requested; });
  for (auto cell = cells.begin(); cell != cells.end(); ++cell) {
    Summary::Row& row = cell->row;
    if (row.figures && summary.one_worker_images_per_s) {
      row.figures->efficiency = row.figures->images_per_s.value / (row.workers * *summary.one_worker_images_per_s);
    }
    if (control != cells.end()) {
      const std::vector<double> costs = paired(*cell, *control, std::minus());
      if (!costs.empty()) row.figures->comm_cost_ms = cell == control ? Estimate{0} : estimate_mean(costs);
    }
    summary.rows.push_back(row);

    if (!row.requested || cell == baseline) continue;
    const std::vector<double> ratios = paired(*baseline, *cell, std::divides());
    if (ratios.empty()) continue;
    const Estimate ratio = estimate_geometric_mean(ratios);
    summary.pairs.push_back({row.arm, baseline->row.arm, row.workers, ratio, judge(ratio, row.workers)});
  }
}

}  // namespace

const Summary::Row* Summary::find(std::string_view arm, std::uint32_t worker_count) const {
  const auto found =
      std::ranges::find_if(rows, [&](const Row& row) { return row.workers == worker_count && row.arm == arm; });
  return found == rows.end() ? nullptr : &*found;
}

bool Summary::has_warning(const std::string& warning, std::uint32_t worker_count) const {
  return std::ranges::any_of(
      rows, [&](const Row& row) { return row.workers == worker_count && row.warnings.contains(warning); });
}

Summary summarize(const proto::Results& results) {
  require_consistent(results);
  const proto::Experiment& experiment = results.experiment();
  Summary summary{.command = printable(experiment.command()),
                  .origin = printable(results.origin()),
                  .conditions = describe_conditions(results),
                  .learning_rate = experiment.optimizer().lr(),
                  .workers = {experiment.workers().begin(), experiment.workers().end()}};
  for (const proto::Arm& arm : experiment.arms()) {
    if (!arm.implicit()) summary.arms.push_back(printable(arm.name()));
    if (!arm.control()) continue;
    const Cell alone = gather_cell(results, arm, 1);
    if (alone.row.figures) summary.one_worker_images_per_s = alone.row.figures->images_per_s.value;
    if (summary.workers.front() != 1) add_cells(summary, {alone});
  }
  for (const std::uint32_t workers : summary.workers) {
    std::vector<Cell> cells;
    for (const proto::Arm& arm : experiment.arms()) cells.push_back(gather_cell(results, arm, workers));
    add_cells(summary, std::move(cells));
  }
  for (const proto::TrialResult& result : results.trials()) {
    if (status_of(result) < Status::kFailed) continue;
    const proto::Trial& trial = result.trial();
    summary.problems.push_back(
        {printable(trial.arm()), trial.workers(), trial.repeat(), status_of(result), printable(result.message())});
  }
  return summary;
}

std::string_view name_of(Status status) {
  constexpr std::array kNames{"skipped", "ok", "failed", "wrong"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array kNames{"", "faster", "slower", "no detectable difference"};
  return kNames.at(static_cast<std::size_t>(verdict));
}

}  // namespace lockstep
