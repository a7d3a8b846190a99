#include "experiments/job/coordinator.h"

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/job/admission.h"
#include "experiments/job/trial_ranks.h"
#include "experiments/machine/machine.h"

namespace lockstep {
namespace {

constexpr Seconds kTick{0.1};
/// After an objection, for the ranks that are still on their way to come and hear it.
constexpr Seconds kTimeForLatecomers{2};

std::int64_t nanoseconds_of(TimePoint time) { return std::chrono::nanoseconds(time.time_since_epoch()).count(); }

/// A rank that cannot be reached is found out by its closed connection or its silence.
void tell(std::optional<Channel>& channel, const proto::ToRank& message, Seconds within = kSendTime) {
  try {
    if (channel) channel->send(message.SerializeAsString(), deadline_in(within));
  } catch (const PeerError&) {
    return;
  }
}

}  // namespace

Coordinator::Coordinator(const Endpoint& endpoint, std::string token, int world_size, TypedOptions options)
    : token_(std::move(token)), options_(std::move(options)), seats_(world_size) {
  listen_also(endpoint);
}

void Coordinator::listen_only_on_loopback() {
  std::erase_if(lobbies_, [](const Lobby& lobby) { return !lobby.endpoint().address.starts_with("127."); });
}

void Coordinator::admit(Seconds within, const Supervisor& supervisor) {
  Deadline deadline = deadline_in(within);
  while (true) {
    std::vector<std::string> missing;
    for (Rank rank = 0; rank < std::ssize(seats_); ++rank) {
      const Seat& seat = seats_[rank];
      if (seat.work && seat.heartbeats) continue;
      const auto fate = supervisor.fate ? supervisor.fate(rank) : std::nullopt;
      if (!objection_ && (fate || (seat.was_taken && !seat.work))) {
        throw RunError(fmt::format("rank {} {} while joining", rank, fate.value_or("vanished")));
      }
      missing.push_back(std::to_string(rank));
    }
    if (objection_) deadline = std::min(deadline, deadline_in(kTimeForLatecomers));
    if (missing.empty() || Clock::now() >= deadline) {
      if (objection_) throw Misfit(*objection_);
      admitted_ = missing.empty();
      if (admitted_) return;
      throw Absence(fmt::format("rank{} {} never joined: after {} only {} of a world of {} had",
                                missing.size() > 1 ? "s" : "", join(missing, ", "), format_duration(within),
                                seats_.size() - missing.size(), seats_.size()));
    }
    serve();
    consult(supervisor);
  }
}

void Coordinator::seat(Lobby::Arrival arrival) {
  proto::Join request;
  if (!request.ParseFromString(arrival.greeting)) return;
  std::optional<std::string> objection = objection_to(request, static_cast<int>(seats_.size()), options_);
  std::optional<Channel> channel = std::move(arrival.channel);
  if (request.rank() < seats_.size()) {
    Seat& claimed = seats_[request.rank()];
    std::optional<Channel>& place = request.for_heartbeats() ? claimed.heartbeats : claimed.work;
    if (!place && !admitted_) {  // even a misfit, which then learns of the refusal together with all the others
      claimed.was_taken = claimed.was_taken || !request.for_heartbeats();
      claimed.reached_at = local_endpoint(channel->socket()).address;
      place = std::exchange(channel, std::nullopt);
    } else if (!objection) {
      objection = fmt::format("two processes claim to be rank {}", request.rank());
    }
  }
  if (!objection) return;
  if (!admitted_ && !objection_) objection_ = objection;  // a running job has its ranks already, and goes on
  proto::ToRank refusal;
  refusal.set_abort(*objection);
  refusal.set_status(2);
  tell(channel, refusal, Seconds(0));
}

std::string Coordinator::address_reached_by(Rank rank) const { return seats_[rank].reached_at; }

void Coordinator::place(std::vector<proto::Placement> placements, std::vector<std::string> hosts) {
  placements_ = std::move(placements);
  hosts_ = std::move(hosts);
}

std::vector<proto::Report> Coordinator::run(proto::Order order, TimePoint origin, const Supervisor& supervisor) {
  const auto world_size = static_cast<int>(seats_.size());
  const std::vector<Rank> cast = cast_of(order.trial(), world_size);
  roster_.emplace(order.trial().workers(), world_size, Seconds(order.experiment().timeout_s()), Clock::now(),
                  world_size - ranks_of(order.trial()), hosts_);
  store_.clear();
  proto::ToRank message;
  proto::Order& sent = *message.mutable_order() = std::move(order);
  sent.set_origin_ns(nanoseconds_of(origin));
  sent.set_clock_id(clock_id());
  sent.set_serial(++serial_);
  for (std::size_t part = 0; part < cast.size(); ++part) {
    sent.set_rank(part);
    if (!placements_.empty()) *sent.mutable_placement() = placements_[cast[part]];
    seats_[cast[part]].gathering_keys.clear();
    tell(seats_[cast[part]].work, message);
  }

  const auto all_reported = [&] {
    return std::ranges::all_of(cast, [&](Rank rank) { return seats_[rank].report.has_value(); });
  };
  for (serve(); !all_reported(); serve()) {
    for (Rank rank = 0; rank < world_size; ++rank) {
      if (seats_[rank].wrong_result) throw WrongResult(*seats_[rank].wrong_result);
      if (seats_[rank].work) continue;
      const auto fate = supervisor.fate ? supervisor.fate(rank) : std::nullopt;
      roster_->ended(rank, fate.value_or("vanished"), Clock::now());
    }
    consult(supervisor);
    if (const auto diagnosis = roster_->diagnosis(Clock::now())) throw RunError(*diagnosis);
  }
  std::vector<proto::Report> reports;
  reports.reserve(cast.size());
  for (const Rank rank : cast) reports.push_back(*std::exchange(seats_[rank].report, std::nullopt));
  return reports;
}

void Coordinator::consult(const Supervisor& supervisor) try {
  if (supervisor.tick) supervisor.tick(roster_ ? roster_->slowest() : proto::Position::default_instance());
  if (interruption_) throw Interrupted(*interruption_);
} catch (const Interrupted&) {
  // Someone else's launcher answers one rank's death by signalling the rest, which must not hide the cause.
  if (const auto death = roster_ ? roster_->death() : std::nullopt) throw RunError(*death);
  throw;
}

void Coordinator::attend(const std::stop_token& stop, Deadline deadline) {
  const std::stop_callback wake(stop, [this] { doorbell_.ring(); });
  try {
    while (!stop.stop_requested() && Clock::now() < deadline) serve();
  } catch (const RunError&) {
    return;  // the next trial meets the same trouble, and has a caller to tell
  }
}

void Coordinator::serve() {
  std::vector<pollfd> watched;
  for (const Seat& seat : seats_) {
    for (const auto* channel : {&seat.work, &seat.heartbeats}) {
      watched.push_back({*channel ? (*channel)->socket().get() : -1, POLLIN, 0});
    }
  }
  for (const Lobby& lobby : lobbies_) lobby.watch(watched);
  watched.push_back({doorbell_.fd(), POLLIN, 0});
  wait_for_any(watched, deadline_in(kTick));
  if (watched.back().revents != 0) doorbell_.clear();
  for (Rank rank = 0; rank < std::ssize(seats_); ++rank) {
    if (watched[2 * rank].revents != 0) drain(rank, seats_[rank].work);
    if (watched[2 * rank + 1].revents != 0) drain(rank, seats_[rank].heartbeats);
  }
  answer_gets();
  for (Lobby& lobby : lobbies_) {
    for (Lobby::Arrival& arrival : lobby.arrivals()) seat(std::move(arrival));
  }
}

void Coordinator::drain(Rank rank, std::optional<Channel>& channel) {
  try {
    while (const auto bytes = channel->try_receive(kLongestControlMessage)) {
      proto::FromRank message;
      if (!message.ParseFromString(*bytes)) throw PeerError("malformed");
      proto::ToRank answer;
      if (&channel == &seats_[rank].heartbeats) answer.set_alive(true);
      if (message.ask_time()) answer.set_time_ns(nanoseconds_of(Clock::now()));
      if (answer.kind_case() != proto::ToRank::KIND_NOT_SET) tell(channel, answer, Seconds(0));
      if (message.failure().is_interruption()) {
        if (!interruption_) interruption_ = fmt::format("rank {} was {}", rank, printable(message.failure().message()));
      } else if (roster_) {
        handle(rank, message);
      }
    }
  } catch (const PeerError&) {
    channel.reset();
  }
}

void Coordinator::handle(Rank rank, const proto::FromRank& message) {
  if (message.has_position()) {
    const bool is_current = message.position().order() == serial_;  // a heartbeat may be about the last trial
    roster_->heard(rank, is_current ? message.position() : proto::Position::default_instance(), Clock::now());
  }
  if (message.has_failure()) roster_->failed(rank, message.failure(), Clock::now());
  if (message.failure().is_wrong_result()) seats_[rank].wrong_result = message.failure().message();
  if (message.put().items_size() == 2) store(seats_[rank], message.put().items(0), message.put().items(1));
  if (message.has_get()) seats_[rank].awaited_keys = message.get();
  if (message.has_report()) seats_[rank].report = message.report();
}

void Coordinator::store(Seat& seat, const std::string& key, const std::string& value) {
  store_[key] = value;
  if (!key.starts_with("gathering ")) return;
  // A rank joins one of Group's gatherings only when all have joined the last, and so have left the one before.
  seat.gathering_keys.push_back(key);
  if (seat.gathering_keys.size() <= 2) return;
  store_.erase(seat.gathering_keys.front());
  seat.gathering_keys.pop_front();
}

void Coordinator::answer_gets() {
  const auto stored = [&](const std::string& key) { return store_.contains(key); };
  for (Seat& seat : seats_) {
    if (!seat.awaited_keys || !std::ranges::all_of(seat.awaited_keys->items(), stored)) continue;
    proto::ToRank answer;
    proto::Strings& values = *answer.mutable_values();
    for (const std::string& key : seat.awaited_keys->items()) values.add_items(store_[key]);
    seat.awaited_keys.reset();
    tell(seat.work, answer);
  }
}

std::vector<Rank> Coordinator::see_off(Deadline deadline) {
  std::vector<Rank> staying;
  for (Rank rank = 0; rank < std::ssize(seats_); ++rank) {
    std::optional<Channel>& work = seats_[rank].work;
    while (work) {
      pollfd watched{work->socket().get(), POLLIN, 0};
      if (!wait_for_any({&watched, 1}, deadline)) break;
      drain(rank, work);
    }
    if (work) staying.push_back(rank);
  }
  return staying;
}

void Coordinator::dismiss() {
  proto::ToRank message;
  message.set_dismiss(true);
  tell_all(message);
}

void Coordinator::abort(const std::string& reason, int status) {
  proto::ToRank message;
  message.set_abort(reason);
  message.set_status(status);
  tell_all(message);
}

void Coordinator::tell_all(const proto::ToRank& message) {
  for (Seat& seat : seats_) {
    tell(seat.heartbeats, message, Seconds(0));
    tell(seat.work, message, Seconds(0));
  }
}

}  // namespace lockstep
