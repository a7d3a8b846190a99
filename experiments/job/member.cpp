#include "experiments/job/member.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/job/control.h"

namespace lockstep {
namespace {

Channel join_job(const Member::Ticket& ticket, bool for_heartbeats) {
  proto::Join request;
  request.set_protocol(kProtocolVersion);
  request.set_token(ticket.token);
  request.set_rank(ticket.rank);
  request.set_world_size(ticket.world_size);
  request.set_for_heartbeats(for_heartbeats);
  if (ticket.settings) *request.mutable_settings() = *ticket.settings;
  Channel channel(connect_to(ticket.coordinator, deadline_in(ticket.timeout)));
  channel.send(request.SerializeAsString(), deadline_in(ticket.timeout));
  return channel;
}

}  // namespace

class Member::TrialGroup final : public Group {
 public:
  TrialGroup(Member& member, Identity identity) : Group(std::move(identity)), member_(member) {}

  void put(const std::string& key, const std::string& value) override {
    proto::FromRank message;
    message.mutable_put()->add_items(key);
    message.mutable_put()->add_items(value);
    member_.send(message);
  }

  std::vector<std::string> get_all(const std::vector<std::string>& keys, Deadline deadline) override {
    proto::FromRank message;
    message.mutable_get()->mutable_items()->Add(keys.begin(), keys.end());
    member_.send(message);
    const proto::ToRank answer = member_.receive(deadline);
    if (answer.values().items_size() != std::ssize(keys)) throw RunError("the director's answer is malformed");
    return {answer.values().items().begin(), answer.values().items().end()};
  }

 private:
  Member& member_;
};

Member::Member(const Ticket& ticket, std::function<void()> last_resort)
    : ticket_(ticket),
      work_(join_job(ticket, false)),
      heartbeat_(join_job(ticket, true), ticket.timeout, std::move(last_resort)) {}

void Member::send(const proto::FromRank& message) {
  work_.send(message.SerializeAsString(), deadline_in(patience(ticket_.timeout)));
}

proto::ToRank Member::receive(Deadline deadline) {
  while (true) {
    const bool aborted = heartbeat_.aborted();  // read first, so that the director's reason is not missed
    if (const auto bytes = work_.try_receive(kLongestControlMessage)) {
      proto::ToRank message;
      if (!message.ParseFromString(*bytes)) throw RunError("the director's message is malformed");
      if (message.has_abort()) throw PeerError(message.abort());
      return message;
    }
    if (aborted) throw PeerError("the job was aborted");
    if (Clock::now() >= deadline) throw PeerError("timed out waiting for the other ranks");
    pollfd watched{work_.socket().get(), POLLIN, 0};
    wait_for_any({&watched, 1}, std::min(deadline, deadline_in(Seconds(1))));
  }
}

std::optional<proto::Order> Member::next_order() {
  position_.Clear();
  heartbeat_.set_position(position_);
  // Others' trials may take hours. The deadline of this wait is the heartbeat's, on the director's answers.
  const proto::ToRank message = receive(Deadline::max());
  return message.has_order() ? std::optional(message.order()) : std::nullopt;
}

std::unique_ptr<Group> Member::group_for(const proto::Trial& trial) {
  // The address that reaches the director is one that the other ranks can reach, whatever the host's name resolves to.
  const std::string address = ticket_.address.empty() ? local_endpoint(work_.socket()).address : ticket_.address;
  const Group::Identity identity{ticket_.rank, static_cast<int>(trial.workers() + trial.dedicated_servers()),
                                 trial.index(), address, ticket_.token};
  return std::make_unique<TrialGroup>(*this, identity);
}

void Member::announce(proto::Position::Phase phase, std::uint32_t step) {
  position_.set_phase(phase);
  position_.set_step(step);
  position_.clear_evaluated();
  passed_buckets(0);
  proto::FromRank message;
  *message.mutable_position() = position_;
  send(message);
}

void Member::passed_buckets(std::uint32_t count) {
  position_.set_buckets(count);
  heartbeat_.set_position(position_);
}

void Member::evaluated_batches(std::uint32_t count) {
  position_.set_evaluated(count);
  heartbeat_.set_position(position_);
}

void Member::report(const proto::Report& report) {
  proto::FromRank message;
  *message.mutable_report() = report;
  send(message);
}

void Member::fail(const std::exception& error) noexcept {
  try {
    proto::FromRank message;
    *message.mutable_position() = position_;
    send(message);
    message.mutable_failure()->set_message(printable(error.what()));
    message.mutable_failure()->set_blames_peer(dynamic_cast<const PeerError*>(&error) != nullptr);
    message.mutable_failure()->set_is_wrong_result(dynamic_cast<const WrongResult*>(&error) != nullptr);
    send(message);
  } catch (const std::exception&) {
    return;
  }
}

}  // namespace lockstep
