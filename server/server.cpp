#include "server/server.h"

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep::ps {

Server::Server(const ExchangeContext& context, const std::vector<Duty>& duties, Staging& staging, Codec& codec)
    : arenas_(context.arenas),
      workers_(context.cluster.workers),
      is_worker_(context.is_worker()),
      timeline_(context.meter.timeline()),
      staging_(staging),
      codec_(codec),
      shard_elements_(plan(duties)),
      optimizer_(context.device, context.rule, shard_elements_, arenas_.carried, context.deadline()) {
  if (!codec.narrows() || !is_worker_ || context.rule.kind == UpdateRule::Kind::mean) return;
  master_ = arenas_.carried.emplace_back(context.device.allocate<float>(shard_elements_));
  const auto stream = context.device.make_stream();
  for (const Duty& duty : duties) {
    if (!duty.serves) continue;
    const std::span<float> initial = duty.range.of(arenas_.weights);
    stream->copy(&master_[sums_[duty.index].shard_offset], initial.data(), initial.size_bytes());
  }
  stream->synchronize(context.deadline());
}

std::size_t Server::plan(const std::vector<Duty>& duties) {
  std::size_t served = 0;
  for (const Duty& duty : duties) {
    sums_.push_back({.waiting = std::vector<Bytes>(duty.children.size()), .shard_offset = served});
    if (duty.serves) served += duty.range.count;
  }
  return served;
}

void Server::take(const Duty& duty, Rank child, Bytes push) {
  Sum& sum = sums_[duty.index];
  const std::size_t turn = std::ranges::find(duty.children, child) - duty.children.begin();
  if (turn == duty.children.size() || turn < sum.added || !sum.waiting[turn].empty()) {
    throw RunError(fmt::format("rank {} pushed segment {} out of turn", child, duty.index));
  }
  sum.waiting[turn] = std::move(push);
}

bool Server::add_what_is_due(const Duty& duty, Stream& stream) {
  Sum& sum = sums_[duty.index];
  if (!sum.open) return false;
  const std::span<float> total = duty.range.of(arenas_.gradients);
  for (; sum.added < sum.waiting.size(); ++sum.added) {
    if (sum.waiting[sum.added].empty()) return false;
    const Buffer<float> addend = codec_.decode(std::exchange(sum.waiting[sum.added], {}));
    if (sum.added == 0 && !is_worker_) {
      staging_.to_device(stream, total, addend);
      continue;
    }
    if (sum.added == 0 && codec_.narrows()) stream.scale(total, total, codec_.scale_before(workers_));
    staging_.add_to_device(stream, total, addend);
  }
  sum.open = false;
  sum.added = 0;
  return true;
}

std::span<float> Server::update(Step step, const Duty& duty, Stream& stream) {
  const std::size_t offset = sums_[duty.index].shard_offset;
  const auto weights = master_.empty() ? duty.range.of(arenas_.weights) : Range{offset, duty.range.count}.of(master_);
  timed(timeline_, {"updates", "server's update", weights.size_bytes()}, &stream, [&] {
    optimizer_.apply(stream, step, {duty.range.offset, offset}, weights, duty.range.of(arenas_.gradients),
                     codec_.scale_after(workers_));
  });
  return weights;
}

}  // namespace lockstep::ps
