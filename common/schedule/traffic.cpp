#include "common/schedule/traffic.h"

#include <cmath>

namespace lockstep {
namespace {

class Counter final : public Schedule {
 public:
  Counter(Traffic& traffic, int ranks, double bytes) : Schedule(ranks), traffic_(traffic), bytes_(bytes) {}

 private:
  void take(const Transfer& transfer) override {
    traffic_.add(transfer.from, transfer.to, chunks().share(transfer.chunk) * bytes_);
  }

  Traffic& traffic_;
  double bytes_;
};

}  // namespace

void Traffic::add(Rank from, Rank to, double bytes) {
  const auto link_of = [&](Rank rank) { return cluster_.hosts() == 1 ? rank : cluster_.host_of(rank); };
  if (link_of(from) == link_of(to)) return;
  sent_[link_of(from)] += bytes;
  received_[link_of(to)] += bytes;
}

std::uint64_t Traffic::busiest_link_bytes() const {
  return std::llround(std::max(std::ranges::max(sent_), std::ranges::max(received_)));
}

Traffic traffic_of(const Topology& topology, const Cluster& cluster, int ranks, std::uint64_t bytes) {
  Traffic traffic(cluster, ranks);
  Counter counter(traffic, ranks, static_cast<double>(bytes));
  topology(counter, cluster);
  return traffic;
}

}  // namespace lockstep
