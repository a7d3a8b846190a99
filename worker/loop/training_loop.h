#pragma once

#include "common/base/random.h"
#include "common/exchange/exchange.h"
#include "worker/data/loader.h"
#include "worker/engine/engine.h"

namespace lockstep {

struct StepTimes {
  TimePoint start;
  TimePoint input_end;  ///< until then, the step waited for its batch
  TimePoint backward_end;
  TimePoint end;      ///< the new weights are in place
  Seconds in_flight;  ///< for how long any bucket was
  float loss;
};

/// Synchronous data-parallel training, as one worker does it. It never asks which backend it has.
class TrainingLoop {
 public:
  /// Called once a bucket's backward is queued on the stream, and before the backend may touch its gradients.
  using BucketHook = std::function<void(const Bucket&, Stream&)>;

  /// `context` is the one that `exchange` was made from. After a failure, destroy the exchange first: its thread may
  /// still be using this loop's events.
  TrainingLoop(const ExchangeContext& context, Exchange& exchange, Program& program, const DataSet& data,
               const DataShape& shape, int batch, std::uint64_t seed = 0, int input_threads = kFewestInputThreads);

  /// Any step may be the first. Input is prepared ahead for those that follow it.
  StepTimes run_step(Step step, const BucketHook& on_bucket);

  /// The program's, which is idle between steps.
  Stream& stream() { return *compute_; }

 private:
  Seconds time_in_flight(TimePoint end);
  /// Overlap changes only when a bucket is released.
  [[nodiscard]] const Event& release_of(const Bucket& bucket) const {
    return overlap_ ? *ready_[bucket.index] : *ready_.back();
  }

  const ExchangeContext& context_;
  Exchange& exchange_;
  Program& program_;
  bool overlap_;
  Random noise_;
  Loader loader_;
  std::unique_ptr<Event> begun_;
  std::vector<std::unique_ptr<Event>> ready_;
  std::unique_ptr<Stream> compute_;
};

}  // namespace lockstep
