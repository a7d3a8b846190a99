#include "experiments/emulation/demand.h"

#include <cmath>

#include "allreduce/schedules/schedules.h"
#include "common/schedule/traffic.h"
#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

/// Adds up a schedule's bytes and messages.
class Survey final : public Schedule {
 public:
  Survey(Demand& demand, const Cluster& cluster, const Arm& arm, bool in_host_shaped)
      : Schedule(demand.ranks),
        demand_(demand),
        cluster_(cluster),
        in_host_shaped_(in_host_shaped),
        wire_bytes_(demand.gradient_bytes / sizeof(float) * element_bytes(arm.settings.wire())),
        traffic_(cluster, demand.ranks),
        by_rank_(demand.ranks) {
    if (!arm.settings.values.contains("segment")) return;
    const std::size_t segment =
        arm.backend.segment_bytes ? arm.backend.segment_bytes(arm.settings, cluster) : arm.settings.bytes("segment");
    segments_ = demand.gradient_bytes / demand.buckets / static_cast<double>(segment);
  }

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }
  [[nodiscard]] Demand::Load busiest_rank() const { return std::ranges::max(by_rank_, {}, &Demand::Load::messages); }

 private:
  void take(const Transfer& transfer) override {
    const double share = chunks().share(transfer.chunk);
    const auto charge = [&](Demand::Load& load) {
      load.bytes += share * wire_bytes_;
      load.messages += demand_.buckets * std::ceil(share * segments_);
    };
    traffic_.add(transfer.from, transfer.to, share * wire_bytes_);
    charge(demand_.all);
    charge(by_rank_[transfer.from]);
    charge(by_rank_[transfer.to]);
    if (!in_host_shaped_ && cluster_.host_of(transfer.from) == cluster_.host_of(transfer.to)) charge(demand_.unshaped);
  }

  Demand& demand_;
  Cluster cluster_;
  bool in_host_shaped_;
  double wire_bytes_;
  double segments_ = 1;  ///< in a bucket
  Traffic traffic_;
  std::vector<Demand::Load> by_rank_;
};

void add_traffic(Demand& demand, const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm) {
  const proto::Links& links = experiment.links();
  const Cluster cluster = cluster_of(experiment, static_cast<int>(trial.workers()));
  Survey survey(demand, cluster, arm, links.host_link_rate() > 0);
  (arm.backend.schedule ? arm.backend.topology(arm.settings) : Topology(ring))(survey, cluster);
  demand.busiest_rank = survey.busiest_rank();
  const auto limit = [&](double bytes, double rate) {
    if (bytes == 0 || rate == 0) return;
    demand.on_links = std::max(demand.on_links, Seconds(bytes / rate));
    demand.slowest_rate = demand.slowest_rate == 0 ? rate : std::min(demand.slowest_rate, rate);
  };
  limit(survey.traffic().busiest_host_bytes(), links.link_rate());
  limit(survey.traffic().busiest_rank_bytes(), links.host_link_rate());

  const auto transport = arm.settings.values.find("transport");
  const bool plain = transport != arm.settings.values.end() && transport->second == "tcp";
  // A library's threads cost more, and so do the cold caches of many processes.
  demand.message_cost = plain ? std::min(1 + demand.ranks / 80.0, 2.5) : 2.5 + demand.ranks / 128.0;
}

void add_replay(Demand& demand, const proto::Replay& replay, const proto::Trial& trial, const Arm& arm) {
  const proto::Profile& profile = replay.profile();
  const std::vector<Bucket> buckets = plan_buckets(profile, arm.settings.bytes("bucket"));
  demand.buckets = static_cast<double>(buckets.size());
  demand.compute = compute_time(profile, trial.batch());
  demand.compute += demand.compute * replay.straggler().extra_fraction() + Seconds(replay.straggler().extra_s());
  if (replay.jitter() > 0 || replay.has_straggler()) return;  // then workers are idle at different times
  const Bucket& first_out = arm.settings.overlap() ? buckets.front() : buckets.back();
  const Seconds silence = demand.compute * profile.gradients(first_out.ready_after_node).ready_ms() /
                          profile.gradients().rbegin()->ready_ms();
  // Enough is left for the last worker to end the step before, and for the replay to write its gradients.
  demand.idle = std::max(Seconds(0), silence - std::max(demand.on_links, demand.compute / 10));
}

}  // namespace

Demand demand_of(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm) {
  Demand demand{.ranks = ranks_of(trial), .gradient_bytes = static_cast<double>(trial.gradient_bytes())};
  demand.buckets = std::max(1.0, std::ceil(demand.gradient_bytes / static_cast<double>(arm.settings.bytes("bucket"))));
  if (arm.backend.synchronises && demand.ranks > 1 && trial.gradient_bytes() > 0)
    add_traffic(demand, experiment, trial, arm);
  if (experiment.has_replay()) add_replay(demand, experiment.replay(), trial, arm);
  return demand;
}

}  // namespace lockstep
