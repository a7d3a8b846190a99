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

void Traffic::Ledger::add(int from, int to, double bytes) {
  if (from == to) return;
  sent[from] += bytes;
  received[to] += bytes;
}

double Traffic::Ledger::most() const { return std::max(std::ranges::max(sent), std::ranges::max(received)); }

void Traffic::add(Rank from, Rank to, double bytes) {
  ranks_.add(from, to, bytes);
  hosts_.add(cluster_.host_of(from), cluster_.host_of(to), bytes);
}

std::uint64_t Traffic::busiest_link_bytes() const {
  return std::llround(cluster_.hosts() == 1 ? busiest_rank_bytes() : busiest_host_bytes());
}

Traffic traffic_of(const Topology& topology, const Cluster& cluster, int ranks, std::uint64_t bytes) {
  Traffic traffic(cluster, ranks);
  Counter counter(traffic, ranks, static_cast<double>(bytes));
  topology(counter, cluster);
  return traffic;
}

}  // namespace lockstep
