#include "experiments/rank/sampler.h"

namespace lockstep {
namespace {

constexpr std::size_t kRunLength = 8;
constexpr std::size_t kRunsInAll = 1024;
constexpr std::size_t kFewestRuns = 4;

std::vector<Range> pick_runs(Range bucket, std::size_t arena, const Random& random) {
  const std::size_t count = std::max(kFewestRuns, kRunsInAll * bucket.count / std::max<std::size_t>(arena, 1));
  if (bucket.count <= count * kRunLength) return {bucket};
  std::vector<Range> runs;
  for (std::size_t i = 0; i < count; ++i) {
    const Range stretch = bucket.part(i, count);
    const std::size_t slack = stretch.count - kRunLength;
    const std::size_t skipped = i == 0 ? 0 : i + 1 == count ? slack : random.below(i, slack + 1);
    runs.push_back({stretch.offset + skipped, kRunLength});
  }
  return runs;
}

}  // namespace

Sampler::Sampler(const ExchangeContext& context, const Random& random)
    : context_(context), stream_(context.device.make_stream()) {
  std::size_t total = 0;
  for (const Bucket& bucket : context.buckets) {
    Picks picks{pick_runs(bucket.range, context.arenas.weights.size(), random.fork(bucket.index)), {total, 0}};
    for (const Range run : picks.runs) picks.stored.count += run.count;
    total = picks.stored.end();
    picks_.push_back(std::move(picks));
  }
  for (auto& values : values_) values = context.device.allocate<float>(total, MemoryKind::pinned);
}

void Sampler::take(Moment moment, const Bucket& bucket, Stream& stream) {
  const Buffer<float>& arena = moment == kGradient ? context_.arenas.gradients : context_.arenas.weights;
  float* to = values_[moment].data() + picks_[bucket.index].stored.offset;
  for (const Range run : picks_[bucket.index].runs) {
    stream.copy(to, arena.data() + run.offset, run.count * sizeof(float));
    to += run.count;
  }
}

void Sampler::take_weights(Moment moment) {
  for (const Bucket& bucket : context_.buckets) take(moment, bucket, *stream_);
  stream_->synchronize(context_.deadline());
}

void Sampler::write(proto::Report& report) const {
  for (const Picks& picks : picks_) {
    proto::BucketSample& sample = *report.add_samples();
    const auto store = [&](Moment moment, google::protobuf::RepeatedField<float>* field) {
      const std::span<float> values = picks.stored.of(values_[moment]);
      field->Add(values.begin(), values.end());
    };
    store(kWeightsBefore, sample.mutable_weights_before());
    store(kGradient, sample.mutable_gradient());
    store(kWeightsAfter, sample.mutable_weights_after());
    for (const Range run : picks.runs) {
      for (std::size_t index = run.offset; index < run.end(); ++index) sample.add_index(index);
    }
  }
}

}  // namespace lockstep
