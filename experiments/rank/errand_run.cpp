#include "common/base/error.h"
#include "common/base/units.h"
#include "common/transport/socket.h"
#include "common/transport/transport.h"
#include "experiments/rank/survey.h"
#include "experiments/rank/trial_run.h"

namespace lockstep {
namespace {

/// Times bursts of messages over our TCP transport. The other end answers the last of each.
class LinkProbe final : public Receiver {
 public:
  LinkProbe(Group& group, const std::vector<Rank>& peers, Seconds timeout)
      : timeout_(timeout),
        meter_(group.size(), 1),
        transport_(connect_tcp({group, peers, kMessageBytes, meter_, doorbell_, deadline_in(timeout)})) {
    std::ranges::fill(outgoing_, std::byte{1});
  }

  proto::Link measure(proto::Link link) {
    const auto peer = static_cast<Rank>(link.to());
    std::vector<Seconds> trips;
    for (const Deadline enough = deadline_in(kLongEnough); trips.size() < 5 || Clock::now() < enough;) {
      trips.push_back(time_burst(peer, sizeof(float)));
    }
    std::ranges::sort(trips);
    link.set_latency_s(trips[trips.size() / 2].count() / 2);
    // The shorter bursts open TCP's window.
    std::size_t bytes = 64 * kKiB;
    while (time_burst(peer, bytes) < std::max(kLongEnough, 10 * trips.front()) && bytes < kGiB) bytes *= 2;
    link.set_rate(static_cast<double>(bytes) / std::min(time_burst(peer, bytes), time_burst(peer, bytes)).count());
    time_burst(peer, sizeof(float), kFarewell);
    return link;
  }

  void answer() {
    while (!dismissed_ || unsent_ > 0) poll();
    dismissed_ = false;
  }

 private:
  enum Kind : std::uint32_t { kFiller, kQuestion, kFarewell, kAnswer };
  static constexpr std::size_t kMessageBytes = kMiB;
  static constexpr Seconds kLongEnough{0.05};

  Seconds time_burst(Rank peer, std::size_t bytes, Kind last = kQuestion) {
    const TimePoint start = Clock::now();
    for (; bytes > kMessageBytes; bytes -= kMessageBytes) send(peer, kFiller, kMessageBytes);
    send(peer, last, bytes);
    for (answered_ = false; !answered_;) poll();
    return Clock::now() - start;
  }

  void send(Rank peer, Kind kind, std::size_t bytes) {
    ++unsent_;
    transport_->send(peer, {.round = kind}, outgoing_.slice(0, bytes));
  }

  void poll() {
    const Deadline deadline = deadline_in(timeout_);
    transport_->poll(*this, deadline);
    if (Clock::now() >= deadline) throw PeerError("timed out measuring a link");
  }

  Bytes place(Rank /*from*/, const Tag& /*tag*/, std::size_t bytes) override { return incoming_.slice(0, bytes); }
  void received(Rank from, const Tag& tag, Bytes /*payload*/) override {
    if (tag.round == kQuestion || tag.round == kFarewell) send(from, kAnswer, sizeof(float));
    if (tag.round == kFarewell) dismissed_ = true;
    if (tag.round == kAnswer) answered_ = true;
  }
  void sent(Rank /*to*/, const Tag& /*tag*/) override { --unsent_; }

  Seconds timeout_;
  Bytes outgoing_ = allocate_host(kMessageBytes);
  Bytes incoming_ = allocate_host(kMessageBytes);
  Meter meter_;
  Doorbell doorbell_;
  std::unique_ptr<Transport> transport_;
  int unsent_ = 0;
  bool answered_ = false;
  bool dismissed_ = false;
};

void measure_links(const proto::Order& order, Member& member, proto::Report& report) {
  const Seconds timeout(order.experiment().timeout_s());
  std::vector<Rank> peers;
  for (const proto::Link& link : order.errand().links()) {
    if (link.from() != order.rank() && link.to() != order.rank()) continue;
    const auto peer = static_cast<Rank>(link.from() == order.rank() ? link.to() : link.from());
    if (std::ranges::count(peers, peer) == 0) peers.push_back(peer);
  }
  const auto group = member.group_for(order);
  LinkProbe probe(*group, peers, timeout);
  for (Step step = 0; const proto::Link& link : order.errand().links()) {
    member.announce(proto::Position::STEPPING, step++);
    if (link.from() == order.rank()) *report.add_links() = probe.measure(link);
    if (link.to() == order.rank()) probe.answer();
    group->barrier(deadline_in(patience(timeout)));
  }
}

}  // namespace

proto::Report run_errand(const proto::Order& order, Member& member, Registry& registry) {
  proto::Report report;
  proto::Survey& survey = *report.mutable_survey() = survey_here(order.errand(), registry);
  survey.set_own_address(member.own_address());
  if (member.ticket().local_rank) survey.set_local_rank(*member.ticket().local_rank);
  if (!order.errand().links().empty()) measure_links(order, member, report);
  return report;
}

}  // namespace lockstep
