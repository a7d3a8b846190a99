#include "experiments/emulation/scale.h"

#include <cmath>

#include "common/base/units.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

// Processor time, as measured on a 2-core virtual machine. They only give the first guess: every trial is checked.
constexpr Seconds kCostOfMessage{30e-6};
constexpr Seconds kCostOfPacket{12e-6};
constexpr Seconds kCostOfByte{1e-9};
constexpr Seconds kCostOfBucket{30e-6};
constexpr Seconds kCostOfUpdatingByte{0.15e-9};

/// The exchange may take this share of the processor while it runs, or else so little of the step that it cannot
/// matter.
constexpr double kShareOfExchange = 0.47;
constexpr double kShareOfStep = 0.0025;
/// Nothing paces unshaped traffic, so all its processor time may show in the step.
constexpr double kUnshapedShareOfStep = 0.05;

/// Any shorter, and the scheduler's delays would count.
constexpr Seconds kShortestStep{0.25};

constexpr double kSmallestPacket = 1000;
constexpr double kLargestPacket = 65000;
constexpr double kSmallestMessage = 3 * kKiB;  // of which a frame's header is then 1.6%
constexpr double kMostShrink = 1024;
constexpr double kMostMemory = 2.0 * kGiB;

/// An idle link earns this much credit, by which an exchange can beat its bound.
Seconds burst_of(const Demand& demand) { return std::max(0.006 * demand.on_links, 0.0005 * demand.step()); }

/// Half a burst, so that the other half can make up for a late timer.
double packet_bytes(const Demand& demand, double shrink) {
  return demand.slowest_rate == 0 ? kLargestPacket : demand.slowest_rate / shrink * burst_of(demand).count() / 2;
}

Seconds cost_of(const Demand::Load& load, const Demand& demand, double shrink) {
  const double bytes = load.bytes / shrink;
  const double packets = bytes / std::clamp(packet_bytes(demand, shrink), kSmallestPacket, kLargestPacket);
  return load.messages * demand.message_cost * kCostOfMessage + std::max(packets, load.messages) * kCostOfPacket +
         bytes * kCostOfByte;
}

}  // namespace

double least_slowdown(const Demand& demand, double shrink, unsigned cores) {
  const Seconds update = demand.buckets * kCostOfBucket + demand.gradient_bytes / shrink * kCostOfUpdatingByte;
  const Seconds all = (cost_of(demand.all, demand, shrink) + demand.ranks * update) / cores;
  const Seconds one = cost_of(demand.busiest_rank, demand, shrink) / 2 + update;  // its peers pay the other half
  const Seconds allowed = std::max(kShareOfExchange * demand.on_links, kShareOfStep * demand.step());
  return std::max(std::max(all, one) / allowed,
                  cost_of(demand.unshaped, demand, shrink) / cores / (kUnshapedShareOfStep * demand.step()));
}

bool is_fine_grained(const Demand& demand, double shrink) {
  return demand.all.bytes == 0 || (packet_bytes(demand, shrink) >= kSmallestPacket &&
                                   demand.all.bytes / demand.all.messages / shrink >= kSmallestMessage);
}

Scale choose_scale(const proto::Experiment& experiment, const Demand& demand, unsigned cores) {
  if (!is_scalable(experiment) || demand.step() == Seconds(0)) return {};
  const proto::Links& links = experiment.links();
  const auto slowdown_at = [&](double shrink) {
    return std::max(
        {least_slowdown(demand, shrink, cores), kShortestStep / (demand.step() - demand.idle), links.slowdown()});
  };
  double most = 1;
  while (most < kMostShrink && is_fine_grained(demand, 2 * most)) most *= 2;

  // A larger model is truer to its links, so it shrinks only until it is nearly as quick as can be. With no traffic,
  // size only adds processor time.
  double shrink = demand.all.bytes > 0 ? 1 : most;
  while (shrink < most &&
         (slowdown_at(shrink) > 1.1 * slowdown_at(most) || memory_of_model(demand, {shrink}) > kMostMemory)) {
    shrink *= 2;
  }
  if (links.shrink() > 0) shrink = links.shrink();
  return {shrink, links.slowdown() > 0 ? links.slowdown() : slowdown_at(shrink)};
}

Shaping shaping_of(const proto::Links& links, const Demand& demand, const Scale& scale) {
  const double factor = scale.shrink * scale.slowdown;
  const Seconds burst = burst_of(demand) * scale.slowdown;
  return {links.link_rate() / factor, links.host_link_rate() / factor, burst,
          static_cast<int>(std::clamp(packet_bytes(demand, scale.shrink), kSmallestPacket, kLargestPacket))};
}

double memory_of_model(const Demand& demand, const Scale& scale) {
  constexpr double kIdleRank = 8 * kMiB;
  return demand.ranks * (kIdleRank + 3 * demand.gradient_bytes / scale.shrink);
}

}  // namespace lockstep
