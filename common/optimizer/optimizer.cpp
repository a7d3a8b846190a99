#include "common/optimizer/optimizer.h"

#include <algorithm>

namespace lockstep {

Optimizer::Optimizer(Device& device, UpdateRule rule, std::size_t elements, CarriedState& carried, Deadline deadline)
    : rule_(std::move(rule)) {
  if (rule_.kind == UpdateRule::Kind::mean) return;
  velocity_ = carried.emplace_back(device.allocate<float>(elements));
  const auto stream = device.make_stream();
  stream->zero(velocity_.span());
  stream->synchronize(deadline);
}

void Optimizer::apply(Stream& stream, Step step, Place place, std::span<float> weights, std::span<const float> sum,
                      float scale) {
  if (rule_.kind == UpdateRule::Kind::mean) {
    if (scale != 1 || weights.data() != sum.data()) stream.scale(weights, sum, scale);
    return;
  }
  const float lr = rule_.lr_at(step);
  const std::span<float> velocity = velocity_.span().subspan(place.in_state, weights.size());
  const std::size_t end = place.in_arena + weights.size();
  std::size_t done = place.in_arena;
  const auto update_until = [&](std::size_t until, float weight_decay) {
    if (until <= done) return;
    const Range part{done - place.in_arena, until - done};
    stream.sgd({lr, rule_.momentum, weight_decay, scale, rule_.nesterov}, part.of(weights), part.of(velocity),
               part.of(sum));
    done = until;
  };
  for (auto spared = std::ranges::upper_bound(rule_.undecayed, done, {}, &Range::end);
       spared != rule_.undecayed.end() && spared->offset < end; ++spared) {
    update_until(spared->offset, rule_.weight_decay);
    update_until(std::min(spared->end(), end), 0);
  }
  update_until(end, rule_.weight_decay);
}

}  // namespace lockstep
