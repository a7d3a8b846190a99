#include "worker/loop/training_loop.h"

namespace lockstep {

TrainingLoop::TrainingLoop(const ExchangeContext& context, Exchange& exchange, Program& program, const DataSet& data,
                           const DataShape& shape, int batch, std::uint64_t seed, int input_threads)
    : context_(context),
      exchange_(exchange),
      program_(program),
      overlap_(context.settings.overlap()),
      noise_(Random(seed).fork("noise").fork(context.rank())),
      loader_(data, shape, context.device,
              {.rank = context.rank(), .workers = context.cluster.workers, .batch = batch, .threads = input_threads}),
      begun_(context.device.make_event()),
      ready_(context.buckets.size()),
      compute_(context.device.make_low_priority_stream()) {
  for (auto& event : ready_) event = context.device.make_event();
}

StepTimes TrainingLoop::run_step(Step step, const BucketHook& on_bucket) {
  const TimePoint start = Clock::now();
  const LoadedBatch input = loader_.take(step, context_.deadline());
  compute_->record(*begun_);

  Timeline* timeline = context_.meter.timeline();
  timed(timeline, {"passes", "forward"}, compute_.get(),
        [&] { program_.forward({input.images, input.labels, input.is_unchanged, noise_.bits(step)}, *compute_); });
  std::size_t released = 0;
  for (const Bucket& bucket : context_.buckets) {
    timed(timeline, {"passes", "backward to bucket", 0, static_cast<int>(bucket.index)}, compute_.get(),
          [&] { program_.backward_through(bucket.ready_after_node, *compute_); });
    on_bucket(bucket, *compute_);
    compute_->record(*ready_[bucket.index]);
    for (; released <= bucket.index && (overlap_ || &bucket == &context_.buckets.back()); ++released) {
      exchange_.submit(step, context_.buckets[released], *ready_[bucket.index]);
    }
  }
  exchange_.finish(step, context_.deadline());

  const TimePoint end = Clock::now();
  const Deadline deadline = context_.deadline();
  compute_->synchronize(deadline);
  return {start, begun_->wait(deadline), ready_.back()->wait(deadline), end, time_in_flight(end), program_.loss()};
}

/// The length of the union of the buckets' flights, which start in order.
Seconds TrainingLoop::time_in_flight(TimePoint end) {
  Seconds total{0};
  TimePoint covered;
  for (const Bucket& bucket : context_.buckets) {
    const TimePoint released = release_of(bucket).wait(context_.deadline());
    const TimePoint from = std::max(covered, released);
    covered = std::max(from, context_.meter.end_flight(bucket, released, end));
    total += covered - from;
  }
  return total;
}

}  // namespace lockstep
