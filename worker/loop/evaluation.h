#pragma once

#include <functional>

#include "worker/data/loader.h"
#include "worker/engine/engine.h"

namespace lockstep {

/// Sums over samples, so that the workers' shares add up to the whole.
struct Tally {
  std::uint64_t samples = 0;
  std::uint64_t correct = 0;  ///< whose label has the highest score; of equal scores the first counts, as in PyTorch
  double loss_sum = 0;        ///< of the cross-entropies

  void add(std::span<const float> logits, std::int32_t label);
};

/// Runs the program on the share of the validation set that `loader` deals to this worker in `batches`. `timeout`
/// limits each wait, and `on_batch` hears how many are done.
Tally evaluate(Program& program, Stream& stream, Loader& loader, std::size_t batches, Seconds timeout,
               const std::function<void(std::size_t)>& on_batch);

}  // namespace lockstep
