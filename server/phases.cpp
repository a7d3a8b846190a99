#include "server/phases.h"

namespace lockstep::ps {

Phases::Phases(bool serial, Rank rank, const Cluster& cluster, const std::vector<Duty>& duties, std::size_t buckets)
    : serial_(serial), cluster_(cluster), host_(cluster.host_of(rank)), counts_(buckets), landed_(buckets) {
  for (const Duty& duty : duties) {
    const std::size_t children = children_in_host(duty);
    counts_[duty.bucket].pushes_due += children;
    if (children > 0) ++counts_[duty.bucket].weights_due;
  }
}

std::size_t Phases::children_in_host(const Duty& duty) const {
  return std::ranges::count_if(duty.children, [&](Rank child) { return in_host(child); });
}

void Phases::took_push(const Duty& duty, Rank child) {
  if (in_host(child)) ++counts_[duty.bucket].pushes;
}

bool Phases::got_weights(const Duty& duty) {
  Counts& counts = counts_[duty.bucket];
  return children_in_host(duty) > 0 && ++counts.weights == counts.weights_due;
}

void Phases::landed(const Bucket& bucket) {
  Counts& counts = counts_[bucket.index];
  counts.pushes -= counts.pushes_due;
  counts.weights = 0;
  landed_[bucket.index] = true;
  while (current_ < landed_.size() && landed_[current_]) ++current_;
  if (current_ < landed_.size()) return;
  current_ = 0;
  landed_.assign(landed_.size(), false);
}

bool Phases::may_push(const Duty& duty) const {
  if (!serial_) return true;
  const Counts& counts = counts_[duty.bucket];
  return duty.bucket == current_ && (in_host(*duty.parent) || counts.pushes >= counts.pushes_due);
}

}  // namespace lockstep::ps
