#pragma once

#include <deque>

#include "tests/program/program.h"

namespace lockstep::test {

/// One short trial of each arm.
inline const std::string kBrief = " --engine reference --bytes 96KiB --warmup 0 --steps 3 --repeats 1 ";

/// Ranks that are started one by one with --rank and --world-size, each in a working folder of its own.
class PlainJob {
 public:
  explicit PlainJob(int world_size) : world_size_(world_size) {}

  Lockstep& start(int rank, const std::string& words, const Surroundings& surroundings = {}) {
    return ranks_.emplace_back(
        words + " --verbose --rank " + std::to_string(rank) + " --world-size " + std::to_string(world_size_),
        surroundings);
  }
  void start_all(const std::string& words, const std::function<Surroundings(int)>& surroundings = {}) {
    for (int rank = 0; rank < world_size_; ++rank)
      start(rank, words, surroundings ? surroundings(rank) : Surroundings());
  }

  /// In the order of starting.
  Lockstep& operator[](std::size_t index) { return ranks_[index]; }
  /// Empty if every rank exits with that status and says `text`, and otherwise the status and log of one that does not.
  std::string dissent(int status, const std::string& text = "") {
    for (Lockstep& rank : ranks_) {
      if (rank.wait() == status && rank.log().find(text) != std::string::npos) continue;
      return "status " + std::to_string(rank.wait()) + ":\n" + rank.log();
    }
    return "";
  }

 private:
  int world_size_;
  std::deque<Lockstep> ranks_;
};

}  // namespace lockstep::test

#define REQUIRE_ALL_EXIT(job, ...) REQUIRE_THAT((job).dissent(__VA_ARGS__), Catch::Matchers::Equals(""))
