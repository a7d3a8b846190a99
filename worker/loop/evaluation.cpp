#include "worker/loop/evaluation.h"

#include <algorithm>
#include <cmath>

namespace lockstep {

void Tally::add(std::span<const float> logits, std::int32_t label) {
  const auto highest = std::ranges::max_element(logits);
  double exponentials = 0;
  for (const double logit : logits) exponentials += std::exp(logit - *highest);
  ++samples;
  if (highest - logits.begin() == label) ++correct;
  loss_sum += std::log(exponentials) + *highest - logits[label];
}

Tally evaluate(Program& program, Stream& stream, Loader& loader, std::size_t batches, Seconds timeout,
               const std::function<void(std::size_t)>& on_batch) {
  Tally tally;
  for (Step index = 0; index < batches; ++index) {
    const LoadedBatch input = loader.take(index, deadline_in(timeout));
    if (input.rows == 0) break;
    program.evaluate({input.images, input.labels}, stream);
    stream.synchronize(deadline_in(timeout));
    const std::span<const float> logits = program.logits();
    const std::size_t classes = logits.size() / input.labels.size();
    for (int row = 0; row < input.rows; ++row) tally.add(logits.subspan(row * classes, classes), input.labels[row]);
    on_batch(index + 1);
  }
  return tally;
}

}  // namespace lockstep
