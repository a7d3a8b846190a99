#include "experiments/predict/evidence.h"

#include <cmath>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/summary.h"
#include "worker/replay/profile.h"

namespace lockstep::predict {
namespace {

/// More would only slow the fit.
constexpr std::size_t kMostPoints = 64;

proto::Trial trial_at(const proto::Experiment& experiment, const std::string& arm, std::uint32_t workers,
                      std::uint64_t bytes) {
  proto::Trial trial;
  trial.set_arm(arm);
  trial.set_workers(workers);
  trial.set_batch(batch_of(experiment.work(), workers));
  trial.set_gradient_bytes(bytes);
  return trial;
}

bool any_spans_hosts(const Evidence& evidence) {
  return std::ranges::any_of(evidence.points,
                             [](const auto& point) { return spans_hosts(point.experiment, point.trial); });
}

/// Time inside a host goes either on each worker's own link, or on something that all its workers share.
void add_accounts(Evidence& evidence, const std::set<Unknown>& known, Unknown last) {
  const bool shares_hosts = evidence.points.front().experiment.workers_per_host() != 1;
  for (const Unknown inside : {Unknown::host_link, Unknown::copy_rate}) {
    std::vector<Unknown>& account = evidence.accounts.emplace_back();
    if (any_spans_hosts(evidence)) account.push_back(Unknown::link);
    if (shares_hosts) account.push_back(inside);
    account.push_back(last);
    std::erase_if(account, [&](Unknown unknown) { return known.contains(unknown); });
  }
  if (evidence.accounts[0].size() < evidence.accounts[1].size()) std::swap(evidence.accounts[0], evidence.accounts[1]);
  if (evidence.accounts[0].size() > evidence.accounts[1].size() || !shares_hosts) evidence.accounts.pop_back();
}

/// Nothing but the exchange may have slowed it.
bool is_clean(const Summary::Row& row) {
  return row.figures && !row.distorted() && !row.warnings.contains("oversubscribed") &&
         !row.warnings.contains("shared-gpu") && !row.warnings.contains("input-bound");
}

/// What a step took with no exchange, at that worker count. `train` has no control, and gives its compute alone.
std::optional<double> step_alone_s(const Summary& summary, std::uint32_t workers) {
  for (const Summary::Row& row : summary.rows) {
    if (row.workers != workers || !row.figures) continue;
    if (row.control) return row.figures->step_ms / 1e3;
    if (summary.command == "train") return (row.figures->input_ms + row.figures->compute_ms) / 1e3;
  }
  return std::nullopt;
}

/// The standard deviation of the workers' times within a step, as a fraction of their mean.
double measure_jitter(const proto::Results& run) {
  double squares = 0;
  double freedom = 0;
  for (const proto::TrialResult& result : run.trials()) {
    if (result.status() != proto::TrialResult::OK || std::ranges::count(result.warnings(), "oversubscribed") > 0)
      continue;
    for (auto step = static_cast<int>(run.experiment().warmup()); step < result.ranks(0).steps_size(); ++step) {
      std::vector<double> times;
      for (const proto::RankRecord& rank : result.ranks()) {
        if (step < rank.steps_size()) times.push_back(rank.steps(step).backward_end_s() - rank.steps(step).start_s());
      }
      const double usual = mean(times);
      for (const double time : times) squares += usual > 0 ? std::pow(time / usual - 1, 2) : 0;
      freedom += static_cast<double>(times.size() - 1);
    }
  }
  return freedom > 0 ? std::min(kMostJitter, std::sqrt(squares / freedom)) : 0;
}

}  // namespace

void retime(proto::Profile& profile, double step_s, std::uint32_t batch) {
  const double factor = 1e3 * step_s / profile.gradients().rbegin()->ready_ms();
  for (auto& gradient : *profile.mutable_gradients()) gradient.set_ready_ms(gradient.ready_ms() * factor);
  profile.set_batch(batch);
}

Evidence evidence_of(const std::vector<Throughput>& table, const proto::Experiment& experiment,
                     const std::set<Unknown>& known, Registry& registry) {
  if (table.size() < 2) throw InputError("it needs a row for more than one worker too");
  if (table.size() > kMostPoints || table.back().workers > kMostWorkers) {
    throw InputError(fmt::format("it may have at most {} rows, of at most {} workers", kMostPoints, kMostWorkers));
  }
  const Arm arm = resolve_arm(experiment.arms(0), registry);
  if (!arm.backend.synchronises) throw InputError("the first arm, which it is taken for, exchanges nothing");
  const std::uint64_t bytes = total_elements(experiment.replay().profile()) * sizeof(float);
  Evidence evidence{.notes = {fmt::format("The table is taken to be of {}.", arm.name)}};
  if (const double rate = experiment.links().link_rate(); rate > 0) {
    evidence.notes.back() += fmt::format(
        " It is taken to have had {} a host and {} between them; to ask about another link, list that one first.",
        counted(experiment.workers_per_host(), "worker"), format_rate(rate));
  }
  for (const auto& [workers, images_per_s] : table) {
    if (workers == 1) continue;
    if (experiment.work().global_batch() % workers != 0) {
      throw InputError(fmt::format("--global-batch does not divide among its {} workers", workers));
    }
    proto::Trial trial = trial_at(experiment, arm.name, workers, bytes);
    trial.set_dedicated_servers(arm.backend.ranks(arm.settings, cluster_of(experiment, static_cast<int>(workers))) -
                                workers);
    evidence.points.push_back({experiment, trial, 1.0 * trial.batch() * workers / images_per_s});
  }
  add_accounts(evidence, known, Unknown::jitter);
  return evidence;
}

Evidence evidence_of(const NcclLog& log, std::uint32_t workers_per_host, double bucket_bytes, Registry& registry) {
  if (log.ranks < 2)
    throw InputError(log.ranks == 1 ? "one rank exchanges nothing" : "it does not show how many ranks ran");
  if (std::cmp_greater(log.ranks, kMostWorkers)) throw InputError(fmt::format("it has over {} ranks", kMostWorkers));
  proto::Experiment experiment;
  experiment.set_command("exchange");
  experiment.set_workers_per_host(workers_per_host);
  const Arm nccl = parse_arm("nccl", registry);
  proto::Arm& stored = *experiment.add_arms();
  stored.set_name(nccl.name);
  stored.set_backend(nccl.backend_key);
  stored.mutable_settings()->insert(nccl.settings.values.begin(), nccl.settings.values.end());
  (*stored.mutable_settings())["bucket"] = "1024GiB";

  std::vector<NcclLog::Point> sizes = log.points;
  std::erase_if(sizes, [](const NcclLog::Point& point) { return point.bytes < sizeof(float); });
  if (sizes.empty()) throw InputError("it has no size above 0");
  const auto doublings_off = [&](const NcclLog::Point& point) {
    return std::abs(std::log2(static_cast<double>(point.bytes) / bucket_bytes));
  };
  std::ranges::stable_sort(sizes, {}, doublings_off);
  constexpr std::size_t kFewestSizes = 4;
  constexpr double kMostDoublings = 3;
  while (sizes.size() > kMostPoints || (sizes.size() > kFewestSizes && doublings_off(sizes.back()) > kMostDoublings)) {
    sizes.pop_back();
  }
  std::ranges::sort(sizes, {}, &NcclLog::Point::bytes);

  Evidence evidence;
  for (const auto& [bytes, seconds] : sizes) {
    evidence.points.push_back({experiment, trial_at(experiment, nccl.name, log.ranks, bytes), seconds});
  }
  evidence.accounts = {any_spans_hosts(evidence) ? std::vector{Unknown::link, Unknown::latency}
                                                 : std::vector{Unknown::host_link, Unknown::host_latency}};
  const int hosts = cluster_of(experiment, log.ranks).hosts();
  evidence.notes.push_back(fmt::format(
      "The log is taken for a ring of {} on {}, and only its {} nearest to a bucket ({} of {}) were fitted. NCCL "
      "changes its algorithm with size and ranks, and the fitted latency is not the network's own.",
      counted(log.ranks, "rank"), counted(hosts, "host"), sizes.size() == 1 ? "size" : "sizes", sizes.size(),
      log.points.size()));
  return evidence;
}

proto::Replay replay_of(const proto::Results& run) {
  const proto::Experiment& experiment = run.experiment();
  if (experiment.has_replay()) return experiment.replay();
  const std::uint32_t workers = is_train(experiment) ? experiment.workers(0) : 1;
  const std::optional<double> step_s = step_alone_s(summarize(run), workers);
  if (!step_s) throw InputError(fmt::format("it has no trial at {} to give the compute", counted(workers, "worker")));
  const std::uint32_t batch = batch_of(experiment.work(), workers);
  proto::Replay replay;
  replay.set_jitter(measure_jitter(run));
  *replay.mutable_profile() =
      spread_over_layers(graph_of(experiment.work()), static_cast<int>(batch), Seconds(*step_s));
  replay.mutable_profile()->set_source(
      fmt::format("one worker's measured step of {:.4g} ms at batch {}, spread over the layers by their work",
                  1e3 * *step_s, batch));
  return replay;
}

Evidence evidence_of(const proto::Results& run) {
  if (run.has_reproduction()) throw InputError("it holds several experiments; give the results of one");
  if (run.origin() == "predicted") throw InputError("it is itself a prediction");
  const Summary summary = summarize(run);
  proto::Experiment experiment = run.experiment();
  const bool computes = !is_exchange(experiment) && !experiment.has_replay();
  if (computes) *experiment.mutable_replay() = replay_of(run);

  Evidence evidence;
  std::size_t left_out = 0;
  for (const Summary::Row& row : summary.rows) {
    if (row.workers == 1 || row.size == 0 || arm_named(experiment, row.arm).backend() == "none") continue;
    const std::optional<double> alone_s = step_alone_s(summary, row.workers);
    const bool servers_apart = row.dedicated_servers == 0 || experiment.workers_per_host() > 0;
    if (!is_clean(row) || !servers_apart || (computes && !alone_s)) {
      ++left_out;
      continue;
    }
    proto::Trial trial = trial_at(experiment, row.arm, row.workers, row.figures->bytes);
    trial.set_dedicated_servers(row.dedicated_servers);
    if (computes) retime(*experiment.mutable_replay()->mutable_profile(), *alone_s, trial.batch());
    evidence.points.push_back(
        {experiment, trial, (row.size ? row.figures->exchange_ms.value : row.figures->step_ms) / 1e3});
  }
  if (evidence.points.empty()) {
    throw InputError("it has no row at two workers or more that is ok, and neither oversubscribed nor lagged");
  }
  if (evidence.points.size() > kMostPoints) {
    left_out += evidence.points.size() - kMostPoints;
    evidence.points.erase(evidence.points.begin(), evidence.points.end() - kMostPoints);
  }
  if (left_out > 0) {
    evidence.notes.push_back(fmt::format("{} left out of the fit: failed, oversubscribed, lagged or beyond {}.",
                                         counted(left_out, "row") + (left_out == 1 ? " was" : " were"), kMostPoints));
  }

  std::set known{Unknown::jitter};
  // Processors have no link of their own to their host.
  if (!is_on_gpus(experiment) && experiment.links().host_link_rate() == 0) known.insert(Unknown::host_link);
  if (experiment.links().emulated()) known.insert({Unknown::copy_rate, Unknown::latency, Unknown::host_latency});
  const Unknown latency = any_spans_hosts(evidence) ? Unknown::latency : Unknown::host_latency;
  add_accounts(evidence, known, summary.sizes.size() > 1 ? latency : Unknown::jitter);
  return evidence;
}

}  // namespace lockstep::predict
