// The bias and the ReLU of a convolution or a linear layer, in place and in one pass each way.
#include "worker/engine/cudnn/kernels/column_sums.h"

namespace lockstep::cudnn {
namespace {

template <class Packing>
struct AddBias {
  Bias layer;
  unsigned packs;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    const float* bias = layer.bias + index % packs * Packing::kWidth;  // the arena is not aligned for wide loads
    auto values = Packing::load(layer.y, index);
    LOCKSTEP_UNROLL
    for (int lane = 0; lane < Packing::kWidth; ++lane) {
      const float value = values[lane] + bias[lane];
      values[lane] = layer.relu && value <= 0 ? 0 : value;
    }
    Packing::store(layer.y, index, values);
  }
};

template <class Packing>
struct BiasGradientTerms {
  static constexpr int kWidth = Packing::kWidth;
  static constexpr int kRowsInFlight = 1;
  Bias layer;

  LOCKSTEP_KERNEL auto column(unsigned /*pack*/) const {
    return [this](unsigned index, Pack<kWidth>& sum, Pack<kWidth>& /*unused*/) {
      auto gradient = Packing::load(layer.dy, index);
      if (layer.relu) {
        const auto y = Packing::load(layer.y, index);
        LOCKSTEP_UNROLL
        for (int lane = 0; lane < kWidth; ++lane) gradient[lane] = y[lane] <= 0 ? 0 : gradient[lane];
        Packing::store(layer.dy, index, gradient);
      }
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < kWidth; ++lane) sum[lane] += gradient[lane];
    };
  }
};

struct StoreBiasGradient {
  float* gradient;

  LOCKSTEP_KERNEL void operator()(unsigned /*share*/, unsigned channel, float sum, float /*unused*/) const {
    gradient[channel] = sum;
  }
};

}  // namespace

void bias_forward(cudaStream_t stream, const Bias& layer) {
  const Table& table = layer.table;
  with_packing(table, [&]<class Packing>(Packing) {
    cuda::launch_each(stream, table.rows * table.packs(), AddBias<Packing>{layer, table.packs()});
  });
}

void bias_backward(cudaStream_t stream, const Bias& layer) {
  with_packing(layer.table, [&]<class Packing>(Packing) {
    sum_columns(stream, layer.table, layer.scratch, BiasGradientTerms<Packing>{layer},
                StoreBiasGradient{layer.bias_gradient});
  });
}

}  // namespace lockstep::cudnn
