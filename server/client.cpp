#include "server/client.h"

#include <algorithm>
#include <set>
#include <utility>

namespace lockstep::ps {

std::size_t window_of_chunk(std::size_t window, std::size_t chunks, std::size_t senders) {
  constexpr std::size_t kWindowsAtOneServer = 4;
  const std::size_t share = std::min(window / chunks, kWindowsAtOneServer * window / std::max<std::size_t>(senders, 1));
  return std::max<std::size_t>(2, share);  // with fewer, pushing and pulling could not overlap
}

Client::Client(Rank rank, const std::vector<Duty>& duties, std::size_t window, std::size_t senders)
    : ready_(duties.size()) {
  std::set<Chunk> chunks;
  for (const Duty& duty : duties) {
    if (!duty.parent) continue;
    Lane& lane = lanes_[*duty.parent];
    lane.duties.push_back(&duty);
    if (chunks.insert(duty.chunk).second) ++lane.credit;
  }
  for (auto& [parent, lane] : lanes_) {
    lane.credit *= window_of_chunk(window, chunks.size(), senders);
    rotation_.push_back(&lane);
  }
  std::ranges::rotate(rotation_, rotation_.begin() + std::distance(lanes_.begin(), lanes_.upper_bound(rank)));
}

void Client::pump(const std::function<bool(const Duty&)>& allowed, const std::function<void(const Duty&)>& push) {
  for (bool pushed = true; std::exchange(pushed, false);) {
    for (Lane* lane : rotation_) {
      const Duty& duty = *lane->duties[lane->next];
      if (lane->credit == 0 || !ready_[duty.index] || !allowed(duty)) continue;
      ready_[duty.index] = false;
      lane->next = (lane->next + 1) % lane->duties.size();
      --lane->credit;
      pushed = true;
      push(duty);
    }
  }
}

}  // namespace lockstep::ps
