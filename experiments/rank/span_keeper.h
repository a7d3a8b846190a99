#pragma once

#include "common/device/timeline.h"
#include "common/exchange/bucket.h"
#include "proto/results.pb.h"

namespace lockstep {

/// Decides which steps of a rank are traced, and keeps their spans within the rank's share of results.json.
class SpanKeeper {
 public:
  static constexpr std::size_t kMostInExperiment = 20'000;
  static constexpr Step kMostSteps = 20;

  SpanKeeper(const proto::Experiment& experiment, const proto::Trial& trial);

  /// True of the first repeat's first timed steps, while there is room.
  [[nodiscard]] bool wants(Step step) const;
  void keep(Step step, std::vector<Timeline::Span> spans);

  /// Where a step has too many spans, those of one name that lie closest together are joined.
  void write(const std::function<double(TimePoint)>& seconds_at, proto::RankRecord& record) const;

 private:
  Step first_;
  bool is_replay_;
  std::size_t room_ = 0;
  std::size_t most_in_step_ = 0;
  std::vector<std::pair<Step, std::vector<Timeline::Span>>> steps_;
};

}  // namespace lockstep
