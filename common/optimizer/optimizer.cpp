#include "common/optimizer/optimizer.h"

namespace lockstep {

Optimizer::Optimizer(Device& device, const UpdateRule& rule, std::size_t elements, Deadline deadline) : rule_(rule) {
  if (rule.kind == UpdateRule::Kind::mean) return;
  velocity_ = device.allocate<float>(elements);
  const auto stream = device.make_stream();
  stream->zero(velocity_.span());
  stream->synchronize(deadline);
}

void Optimizer::apply(Stream& stream, std::span<float> weights, std::span<const float> sum, float scale,
                      std::size_t state_offset) {
  if (rule_.kind == UpdateRule::Kind::sgd) {
    stream.sgd({rule_.lr, rule_.momentum, rule_.weight_decay, scale}, weights,
               velocity_.span().subspan(state_offset, weights.size()), sum);
  } else if (scale != 1 || weights.data() != sum.data()) {
    stream.scale(weights, sum, scale);
  }
}

}  // namespace lockstep
