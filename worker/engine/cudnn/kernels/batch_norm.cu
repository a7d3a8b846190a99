// Batch norm, add and ReLU are bound by memory, so they are fused into two passes each way: one for the sums and one
// for the result.
#include <cmath>

#include "worker/engine/cudnn/kernels/column_sums.h"

namespace lockstep::cudnn {
namespace {

LOCKSTEP_KERNEL float* saved(const BatchNorm& layer, BatchNorm::Saved row) {
  return layer.saved + row * layer.table.channels;
}

template <class Packing>
LOCKSTEP_KERNEL auto load_saved(const BatchNorm& layer, BatchNorm::Saved row, unsigned pack) {
  return Packed<float, Packing::kWidth>::load(saved(layer, row), pack);
}

/// A thread keeps to one pack of channels, whose coefficients then stay in registers. Rows go from last to first,
/// since the pass before has just left the last ones in the cache.
template <class Pass>
struct EachRow {
  unsigned rows;
  unsigned packs;
  unsigned rows_at_once;
  Pass pass;

  LOCKSTEP_KERNEL void operator()(unsigned thread) const {
    const unsigned pack = thread % packs;
    const auto apply = pass.column(pack);
    for (unsigned row = thread / packs; row < rows; row += rows_at_once) apply((rows - 1 - row) * packs + pack);
  }
};

template <class Pass>
void for_each_row(cudaStream_t stream, const Table& table, const Pass& pass) {
  const unsigned rows_at_once = std::clamp(2 * kMostBlocks * kBlockThreads / table.packs(), 1U, table.rows);
  cuda::launch_each(stream, rows_at_once * table.packs(), EachRow<Pass>{table.rows, table.packs(), rows_at_once, pass});
}

/// About the first row, not about zero: then a large mean does not cancel the variance.
template <class Packing>
struct Moments {
  static constexpr int kWidth = Packing::kWidth;
  static constexpr int kRowsInFlight = 4;
  const void* x;

  LOCKSTEP_KERNEL auto column(unsigned pack) const {
    return [*this, pivot = Packing::load(x, pack)](unsigned index, Pack<kWidth>& sum, Pack<kWidth>& squares) {
      const auto values = Packing::load(x, index);
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        const float offset = values[lane] - pivot[lane];
        sum[lane] += offset;
        squares[lane] += offset * offset;
      }
    };
  }
};

LOCKSTEP_KERNEL void use_moments(const BatchNorm& layer, unsigned channel, float mean, float variance) {
  const float inverse_deviation = 1 / sqrtf(variance + layer.epsilon);
  saved(layer, BatchNorm::kMean)[channel] = mean;
  saved(layer, BatchNorm::kInverseDeviation)[channel] = inverse_deviation;
  saved(layer, BatchNorm::kScale)[channel] = layer.weight[channel] * inverse_deviation;
  saved(layer, BatchNorm::kBias)[channel] = layer.bias[channel];  // the arena is not aligned for wide loads
}

struct UseRunningMoments {
  BatchNorm layer;

  LOCKSTEP_KERNEL void operator()(unsigned channel) const {
    use_moments(layer, channel, layer.running_mean[channel], layer.running_variance[channel]);
  }
};

template <class Packing>
struct FinishMoments {
  BatchNorm layer;

  LOCKSTEP_KERNEL void operator()(unsigned /*share*/, unsigned channel, float sum, float squares) const {
    const auto count = static_cast<float>(layer.table.rows);
    const float offset = sum / count;
    const float mean = Packing::Single::load(layer.x, channel)[0] + offset;
    const float spread = squares / count - offset * offset;
    const float variance = spread < 0 ? 0 : spread;  // unlike fmaxf, this keeps NaN
    use_moments(layer, channel, mean, variance);
    track(layer.running_mean[channel], mean);
    track(layer.running_variance[channel], variance * count / (count - 1));
  }

  LOCKSTEP_KERNEL static void track(float& running, float latest) {
    running += kBatchNormMomentum * (latest - running);
  }
};

template <class Packing>
struct Normalise {
  BatchNorm layer;

  LOCKSTEP_KERNEL auto column(unsigned pack) const {
    return [this, mean = load_saved<Packing>(layer, BatchNorm::kMean, pack),
            scale = load_saved<Packing>(layer, BatchNorm::kScale, pack),
            bias = load_saved<Packing>(layer, BatchNorm::kBias, pack)](unsigned index) {
      auto values = Packing::load(layer.x, index);
      const auto addend = layer.addend != nullptr ? Packing::load(layer.addend, index) : typename Packing::Values{};
      unsigned passed = 0;
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < Packing::kWidth; ++lane) {
        const float value = (values[lane] - mean[lane]) * scale[lane] + bias[lane] + addend[lane];
        const bool is_cut = layer.passed != nullptr && value <= 0;
        values[lane] = is_cut ? 0 : value;
        passed |= is_cut ? 0 : 1U << lane;
      }
      Packing::store(layer.y, index, values);
      if (layer.passed != nullptr) layer.passed[index] = static_cast<std::uint8_t>(passed);
    };
  }
};

/// The gradient before ReLU.
template <class Packing>
LOCKSTEP_KERNEL auto load_gradient(const BatchNorm& layer, unsigned index) {
  auto gradient = Packing::load(layer.dy, index);
  const auto more = layer.another_dy != nullptr ? Packing::load(layer.another_dy, index) : typename Packing::Values{};
  const unsigned passed = layer.passed != nullptr ? layer.passed[index] : ~0U;
  LOCKSTEP_UNROLL
  for (int lane = 0; lane < Packing::kWidth; ++lane) {
    gradient[lane] = (passed >> lane & 1) != 0 ? gradient[lane] + more[lane] : 0;
  }
  return gradient;
}

template <class Packing>
struct GradientSums {
  static constexpr int kWidth = Packing::kWidth;
  static constexpr int kRowsInFlight = 1;  // each has two or three loads already
  BatchNorm layer;
  bool keeps_gradient;

  LOCKSTEP_KERNEL auto column(unsigned pack) const {
    return [this, mean = load_saved<Packing>(layer, BatchNorm::kMean, pack)](unsigned index, Pack<kWidth>& sum,
                                                                             Pack<kWidth>& moment) {
      const auto x = Packing::load(layer.x, index);
      const auto gradient = load_gradient<Packing>(layer, index);
      if (keeps_gradient) Packing::store(layer.dy, index, gradient);
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) {
        sum[lane] += gradient[lane];
        moment[lane] += gradient[lane] * (x[lane] - mean[lane]);
      }
    };
  }
};

struct FinishGradientSums {
  BatchNorm layer;

  LOCKSTEP_KERNEL void operator()(unsigned /*share*/, unsigned channel, float sum, float moment) const {
    const auto count = static_cast<float>(layer.table.rows);
    const float inverse_deviation = saved(layer, BatchNorm::kInverseDeviation)[channel];
    layer.bias_gradient[channel] = sum;
    layer.weight_gradient[channel] = moment * inverse_deviation;
    saved(layer, BatchNorm::kMeanGradient)[channel] = sum / count;
    saved(layer, BatchNorm::kSlope)[channel] = moment * inverse_deviation * inverse_deviation / count;
  }
};

template <class Packing>
struct InputGradient {
  BatchNorm layer;

  LOCKSTEP_KERNEL auto column(unsigned pack) const {
    return [this, mean = load_saved<Packing>(layer, BatchNorm::kMean, pack),
            scale = load_saved<Packing>(layer, BatchNorm::kScale, pack),
            mean_gradient = load_saved<Packing>(layer, BatchNorm::kMeanGradient, pack),
            slope = load_saved<Packing>(layer, BatchNorm::kSlope, pack)](unsigned index) {
      const auto x = Packing::load(layer.x, index);
      auto gradient = load_gradient<Packing>(layer, index);
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < Packing::kWidth; ++lane) {
        gradient[lane] = (gradient[lane] - mean_gradient[lane] - (x[lane] - mean[lane]) * slope[lane]) * scale[lane];
      }
      Packing::store(layer.dx, index, gradient);
    };
  }
};

}  // namespace

std::size_t scratch_floats(const Table& table) { return std::size_t{2} * row_shares(table) * table.channels; }

void batch_norm_forward(cudaStream_t stream, const BatchNorm& layer) {
  with_packing(layer.table, [&]<class Packing>(Packing) {
    sum_columns(stream, layer.table, layer.scratch, Moments<Packing>{layer.x}, FinishMoments<Packing>{layer});
    for_each_row(stream, layer.table, Normalise<Packing>{layer});
  });
}

void batch_norm_evaluate(cudaStream_t stream, const BatchNorm& layer) {
  cuda::launch_each(stream, layer.table.channels, UseRunningMoments{layer});
  with_packing(layer.table,
               [&]<class Packing>(Packing) { for_each_row(stream, layer.table, Normalise<Packing>{layer}); });
}

void batch_norm_backward(cudaStream_t stream, const BatchNorm& layer) {
  // Writing the gradient back costs a pass. It is done where the addend needs it, or where it saves reading a term.
  const bool keeps_gradient = layer.another_dy != nullptr || (layer.addend != nullptr && layer.passed != nullptr);
  BatchNorm afterwards = layer;
  if (keeps_gradient) {
    afterwards.another_dy = nullptr;
    afterwards.passed = nullptr;
  }
  with_packing(layer.table, [&]<class Packing>(Packing) {
    sum_columns(stream, layer.table, layer.scratch, GradientSums<Packing>{layer, keeps_gradient},
                FinishGradientSums{layer});
    if (layer.dx != nullptr) for_each_row(stream, layer.table, InputGradient<Packing>{afterwards});
  });
}

}  // namespace lockstep::cudnn
