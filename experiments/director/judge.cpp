#include "experiments/director/judge.h"

#include <set>

#include "common/schedule/traffic.h"
#include "experiments/director/check.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

void count_bytes(proto::TrialResult& result, const Arm& arm, const proto::Experiment& experiment) {
  const Cluster cluster = cluster_of(experiment, static_cast<int>(result.trial().workers()));
  const double steps = experiment.warmup() + experiment.steps();
  Traffic counted(cluster, result.ranks_size());
  bool any_counted = false;
  for (const proto::RankRecord& rank : result.ranks()) {
    for (const auto& [peer, bytes] : rank.bytes_sent_to()) {
      counted.add(static_cast<Rank>(rank.rank()), static_cast<Rank>(peer), static_cast<double>(bytes) / steps);
      any_counted = true;
    }
  }
  result.set_busiest_link_bytes(counted.busiest_link_bytes());
  const bool sends_nothing =
      result.ranks_size() == 1 || result.trial().gradient_bytes() == 0 || !arm.backend.synchronises;
  if (any_counted || sends_nothing) return;

  // Its bytes went round our transports.
  result.add_warnings(arm.backend.schedule ? "bytes-modelled" : "bytes-unknown");
  if (!arm.backend.schedule) return;
  result.set_bytes_modelled_by(arm.backend.model.empty() ? arm.backend.name : arm.backend.model);
  const std::uint64_t bytes = result.trial().gradient_bytes() / sizeof(float) * element_bytes(arm.settings.wire());
  const Traffic modelled = traffic_of(arm.backend.topology(arm.settings), cluster, result.ranks_size(), bytes);
  result.set_busiest_link_bytes(modelled.busiest_link_bytes());
}

/// A GPU's name has its UUID.
bool shares_a_gpu(const proto::TrialResult& result) {
  std::set<std::string> devices;
  for (std::uint32_t worker = 0; worker < result.trial().workers(); ++worker) {
    devices.insert(result.ranks(static_cast<int>(worker)).device());
  }
  return devices.size() < result.trial().workers();
}

}  // namespace

void judge(proto::TrialResult& result, const std::vector<proto::Report>& reports, const Arm& arm,
           const proto::Results& results) {
  const proto::Experiment& experiment = results.experiment();
  const proto::Trial& trial = result.trial();
  for (const proto::Report& report : reports) *result.add_ranks() = report.record();
  result.set_setup_s(result.ranks(0).steps(0).start_s());
  count_bytes(result, arm, experiment);
  if (trial.workers() * experiment.compute().threads() + trial.dedicated_servers() > results.machine().cores()) {
    result.add_warnings("oversubscribed");
  }
  if (is_on_gpus(experiment) && shares_a_gpu(result)) result.add_warnings("shared-gpu");
  const auto fault = find_fault(std::span(reports).first(trial.workers()), arm, rule_of(experiment));
  result.set_status(fault ? proto::TrialResult::WRONG : proto::TrialResult::OK);
  result.set_message(fault.value_or(""));
}

}  // namespace lockstep
