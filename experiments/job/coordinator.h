#pragma once

#include <functional>
#include <map>

#include "common/transport/channel.h"
#include "experiments/job/roster.h"

namespace lockstep {

/// The director's end of a job: it admits ranks, orders trials, keeps their store and watches their heartbeats. It does
/// not care who started them, and they may serve any number of trials. A failure throws a RunError that names the rank.
class Coordinator {
 public:
  /// What only the caller can know or do. Both may be empty.
  struct Supervisor {
    /// Called several times a second with the slowest worker's position. It may throw to end the job.
    std::function<void(const proto::Position&)> tick;
    /// How the rank's process ended, if it has: "was killed by SIGKILL".
    std::function<std::optional<std::string>(Rank)> fate;
  };

  Coordinator(const Endpoint& endpoint, std::string token, int world_size, const proto::Experiment& experiment);

  [[nodiscard]] Endpoint endpoint() const { return lobby_.endpoint(); }

  /// Waits until every rank has joined. Connections without the token are dropped.
  void admit(Seconds within, const Supervisor& supervisor);
  /// The reports of the trial's ranks, which are the first ones. The others stay idle. May throw a WrongResult.
  std::vector<proto::Report> run(const proto::Trial& trial, TimePoint origin, const Supervisor& supervisor);

  /// Tells every rank that the job is over.
  void dismiss();
  void abort(const std::string& reason);
  /// Waits for the ranks to close their connections, and returns those that have not.
  std::vector<Rank> see_off(Deadline deadline);

 private:
  struct Seat {
    std::optional<Channel> work;
    std::optional<Channel> heartbeats;
    std::optional<proto::Strings> awaited_keys;
    std::optional<proto::Report> report;
    std::optional<std::string> wrong_result;
  };

  void seat(Lobby::Arrival arrival);
  /// Waits a moment, and handles whatever has come.
  void serve(const Supervisor& supervisor);
  void drain(Rank rank, std::optional<Channel>& channel);
  void handle(Rank rank, const proto::FromRank& message);
  void answer_gets();
  [[nodiscard]] bool in_trial(Rank rank) const { return roster_ && rank < trial_ranks_; }

  Lobby lobby_;
  std::string token_;
  const proto::Experiment& experiment_;
  Seconds timeout_;
  std::vector<Seat> seats_;
  std::optional<Roster> roster_;
  int trial_ranks_ = 0;
  std::map<std::string, std::string> store_;
};

}  // namespace lockstep
