#pragma once

#include <functional>
#include <vector>

#include "common/group/cluster.h"
#include "common/schedule/partition.h"

namespace lockstep {

using Chunk = int;

struct Transfer {
  enum class Verb { add, copy };
  Verb verb;
  Rank from;
  Rank to;
  Chunk chunk;
  int round;
};

/// Who adds or copies which chunk to whom, from the global view. A transfer carries what its sender held when the
/// round began, and a receiver applies a round's transfers in the order in which they were written. Rounds order the
/// work on each chunk; they are not barriers.
///
/// A topology writes into this sink, and nothing is kept unless the subclass keeps it: a ring of 1,024 has two million
/// transfers. Mistakes throw an InputError.
class Schedule {
 public:
  virtual ~Schedule() = default;

  /// Cuts the gradient into equal chunks, or into chunks in these proportions. Once, before any transfer.
  void split(int chunks);
  void split(const std::vector<double>& shares);

  void add(Rank from, Rank to, Chunk chunk) { write({Transfer::Verb::add, from, to, chunk, round_}); }
  void copy(Rank from, Rank to, Chunk chunk) { write({Transfer::Verb::copy, from, to, chunk, round_}); }
  void next_round() { ++round_; }

  [[nodiscard]] const Partition& chunks() const { return chunks_; }
  [[nodiscard]] int rounds() const { return round_; }

 protected:
  explicit Schedule(int ranks) : ranks_(ranks) {}
  virtual void take(const Transfer& transfer) = 0;

 private:
  void write(const Transfer& transfer);
  void adopt(Partition chunks);

  int ranks_;
  int round_ = 0;
  bool begun_ = false;
  Partition chunks_;
};

/// Writes a schedule for a cluster.
using Topology = std::function<void(Schedule&, const Cluster&)>;

}  // namespace lockstep
