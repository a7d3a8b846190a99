#include "experiments/job/coordinator.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/group/group.h"
#include "experiments/job/admission.h"
#include "experiments/job/control.h"

namespace lockstep {
namespace {

constexpr Seconds kTick{0.1};

/// A rank that cannot be reached is found out by its closed connection or its silence.
void tell(std::optional<Channel>& channel, const proto::ToRank& message, Seconds within = kSendTime) {
  try {
    if (channel) channel->send(message.SerializeAsString(), deadline_in(within));
  } catch (const PeerError&) {
    return;
  }
}

}  // namespace

Coordinator::Coordinator(const Endpoint& endpoint, std::string token, int world_size,
                         const proto::Experiment& experiment)
    : lobby_(endpoint),
      token_(std::move(token)),
      experiment_(experiment),
      timeout_(experiment.timeout_s()),
      seats_(world_size) {}

void Coordinator::admit(Seconds within, const Supervisor& supervisor) {
  const Deadline deadline = deadline_in(within);
  while (true) {
    std::vector<std::string> missing;
    for (Rank rank = 0; rank < std::ssize(seats_); ++rank) {
      if (seats_[rank].work && seats_[rank].heartbeats) continue;
      if (const auto fate = supervisor.fate ? supervisor.fate(rank) : std::nullopt) {
        throw RunError(fmt::format("rank {} {} while joining", rank, *fate));
      }
      missing.push_back(std::to_string(rank));
    }
    if (missing.empty()) return;
    if (Clock::now() >= deadline) {
      throw RunError(fmt::format("rank{} {} never joined: after {} only {} of a world of {} had",
                                 missing.size() > 1 ? "s" : "", join(missing, ", "), format_duration(within),
                                 seats_.size() - missing.size(), seats_.size()));
    }
    serve(supervisor);
  }
}

void Coordinator::seat(Lobby::Arrival arrival) {
  proto::Join request;
  if (!request.ParseFromString(arrival.greeting) || !same_token(request.token(), token_)) return;
  std::optional<std::string> objection = objection_to(request, static_cast<int>(seats_.size()), experiment_);
  if (!objection) {
    Seat& claimed = seats_[request.rank()];
    std::optional<Channel>& place = request.for_heartbeats() ? claimed.heartbeats : claimed.work;
    if (!place) {
      place = std::move(arrival.channel);
      return;
    }
    objection = fmt::format("two processes claim to be rank {}", request.rank());
  }
  proto::ToRank refusal;
  refusal.set_abort(*objection);
  std::optional<Channel> refused = std::move(arrival.channel);
  tell(refused, refusal);
  if (!roster_) throw RunError(*objection);  // a running trial has its ranks already, and goes on
}

std::vector<proto::Report> Coordinator::run(const proto::Trial& trial, TimePoint origin, const Supervisor& supervisor) {
  trial_ranks_ = static_cast<int>(trial.workers() + trial.dedicated_servers());
  roster_.emplace(trial.workers(), trial_ranks_, timeout_, Clock::now());
  store_.clear();
  proto::ToRank message;
  *message.mutable_order()->mutable_experiment() = experiment_;
  *message.mutable_order()->mutable_trial() = trial;
  message.mutable_order()->set_origin_ns(std::chrono::nanoseconds(origin.time_since_epoch()).count());
  const std::span taking_part(seats_.data(), trial_ranks_);
  for (Seat& seat : taking_part) tell(seat.work, message);

  while (!std::ranges::all_of(taking_part, [](const Seat& seat) { return seat.report.has_value(); })) {
    serve(supervisor);
    for (Rank rank = 0; rank < trial_ranks_; ++rank) {
      if (seats_[rank].wrong_result) throw WrongResult(*seats_[rank].wrong_result);
      if (seats_[rank].work) continue;
      const auto fate = supervisor.fate ? supervisor.fate(rank) : std::nullopt;
      roster_->ended(rank, fate.value_or("vanished"), Clock::now());
    }
    if (const auto diagnosis = roster_->diagnosis(Clock::now())) throw RunError(*diagnosis);
  }
  std::vector<proto::Report> reports;
  for (Seat& seat : taking_part) reports.push_back(*std::exchange(seat.report, std::nullopt));
  return reports;
}

void Coordinator::serve(const Supervisor& supervisor) {
  std::vector<pollfd> watched;
  for (const Seat& seat : seats_) {
    for (const auto* channel : {&seat.work, &seat.heartbeats}) {
      watched.push_back({*channel ? (*channel)->socket().get() : -1, POLLIN, 0});
    }
  }
  lobby_.watch(watched);
  wait_for_any(watched, deadline_in(kTick));
  if (supervisor.tick) supervisor.tick(roster_ ? roster_->slowest() : proto::Position::default_instance());
  for (Rank rank = 0; rank < std::ssize(seats_); ++rank) {
    if (watched[2 * rank].revents != 0) drain(rank, seats_[rank].work);
    if (watched[2 * rank + 1].revents != 0) drain(rank, seats_[rank].heartbeats);
  }
  answer_gets();
  for (Lobby::Arrival& arrival : lobby_.arrivals()) seat(std::move(arrival));
}

void Coordinator::drain(Rank rank, std::optional<Channel>& channel) {
  proto::ToRank alive;
  alive.set_alive(true);
  try {
    while (const auto bytes = channel->try_receive(kLongestControlMessage)) {
      proto::FromRank message;
      if (!message.ParseFromString(*bytes)) throw PeerError("malformed");
      if (&channel == &seats_[rank].heartbeats) tell(channel, alive, Seconds(0));
      if (in_trial(rank)) handle(rank, message);
    }
  } catch (const PeerError&) {
    channel.reset();
  }
}

void Coordinator::handle(Rank rank, const proto::FromRank& message) {
  if (message.has_position()) roster_->heard(rank, message.position(), Clock::now());
  if (message.has_failure()) roster_->failed(rank, message.failure(), Clock::now());
  if (message.failure().is_wrong_result()) seats_[rank].wrong_result = message.failure().message();
  if (message.put().items_size() == 2) store_[message.put().items(0)] = message.put().items(1);
  if (message.has_get()) seats_[rank].awaited_keys = message.get();
  if (message.has_report()) seats_[rank].report = message.report();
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
  for (Seat& seat : seats_) tell(seat.work, message);
}

void Coordinator::abort(const std::string& reason) {
  proto::ToRank message;
  message.set_abort(reason);
  for (Seat& seat : seats_) {
    tell(seat.heartbeats, message, Seconds(0));
    tell(seat.work, message, Seconds(0));
  }
}

}  // namespace lockstep
