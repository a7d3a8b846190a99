#pragma once

#include <string>
#include <vector>

#include "common/base/time.h"
#include "common/group/cluster.h"

namespace lockstep {

/// The ranks of one trial, and a small store through which they find each other. It is for set-up, not for tensors,
/// and one thread uses it at a time.
class Group {
 public:
  struct Identity {
    Rank rank = 0;
    int size = 1;  ///< dedicated servers included
    unsigned trial = 0;
    std::string address;  ///< of the interface to listen on
    std::string token;    ///< the job's secret, which data connections must show
  };

  explicit Group(Identity identity) : identity_(std::move(identity)) {}
  virtual ~Group() = default;

  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] Rank rank() const { return identity_.rank; }
  [[nodiscard]] int size() const { return identity_.size; }

  virtual void put(const std::string& key, const std::string& value) = 0;
  /// Waits until every key has been put. Throws a PeerError at the deadline.
  virtual std::vector<std::string> get_all(const std::vector<std::string>& keys, Deadline deadline) = 0;

  std::string get(const std::string& key, Deadline deadline) { return get_all({key}, deadline).front(); }

  // Every rank makes these calls, in the same order.

  /// Everyone's value, by rank.
  std::vector<std::string> all_gather(const std::string& value, Deadline deadline);
  void barrier(Deadline deadline) { all_gather({}, deadline); }

 private:
  Identity identity_;
  unsigned gatherings_ = 0;
};

/// Takes the same time wherever the two differ.
bool same_token(const std::string& shown, const std::string& token);

}  // namespace lockstep
