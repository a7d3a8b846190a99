#include "server/client.h"

namespace lockstep::ps {

Client::Client(const std::vector<Duty>& duties, std::size_t window) : ready_(duties.size()) {
  for (const Duty& duty : duties) {
    if (duty.parent) lanes_[*duty.parent].duties.push_back(&duty);
  }
  // With fewer than two, pushing and pulling could not overlap.
  for (auto& entry : lanes_) entry.second.credit = std::max<std::size_t>(2, window / lanes_.size());
}

void Client::pump(const std::function<bool(const Duty&)>& allowed, const std::function<void(const Duty&)>& push) {
  for (auto& entry : lanes_) {
    for (Lane& lane = entry.second; lane.credit > 0; --lane.credit) {
      const Duty& duty = *lane.duties[lane.next];
      if (!ready_[duty.index] || !allowed(duty)) break;
      ready_[duty.index] = false;
      lane.next = (lane.next + 1) % lane.duties.size();
      push(duty);
    }
  }
}

}  // namespace lockstep::ps
