// A linear layer's bias, and the loss. Their tables have one row a sample, so they are too small to need packs.
#include <cmath>

#include "worker/engine/cudnn/kernels/pack.h"

namespace lockstep::cudnn {
namespace {

template <class T>
struct AddBias {
  unsigned channels;
  T* y;
  const float* bias;

  LOCKSTEP_KERNEL void operator()(unsigned i) const {
    y[i] = static_cast<T>(static_cast<float>(y[i]) + bias[i % channels]);
  }
};

template <class T>
struct SumBiasGradient {
  Table table;
  const T* dy;
  float* gradient;

  LOCKSTEP_KERNEL void operator()(unsigned channel) const {
    float sum = 0;
    for (unsigned row = 0; row < table.rows; ++row) sum += static_cast<float>(dy[row * table.channels + channel]);
    gradient[channel] = sum;
  }
};

/// A block for each sample. Each thread takes every 256th class.
template <class T>
struct CrossEntropy {
  enum Phase { kFindTops, kFindTop, kSumExponentials, kFindTotal, kWrite, kPhases };
  struct Shared {
    float of_thread[kBlockThreads];
    float top;
    float total;
  };

  Table table;
  const T* scores;
  const std::int32_t* labels;
  float* losses;
  T* gradient;

  LOCKSTEP_KERNEL void operator()(int phase, Thread thread, Shared& shared) const {
    const unsigned row = thread.block * table.channels;
    const auto score = [&](unsigned c) { return static_cast<float>(scores[row + c]); };
    const auto label = static_cast<unsigned>(labels[thread.block]);
    if (phase == kFindTops) {
      float top = -INFINITY;
      for (unsigned c = thread.index; c < table.channels; c += kBlockThreads) top = fmaxf(top, score(c));
      shared.of_thread[thread.index] = top;
    } else if (phase == kFindTop && thread.index == 0) {
      float top = -INFINITY;
      for (const float candidate : shared.of_thread) top = fmaxf(top, candidate);
      shared.top = top;
    } else if (phase == kSumExponentials) {
      float sum = 0;
      for (unsigned c = thread.index; c < table.channels; c += kBlockThreads) sum += expf(score(c) - shared.top);
      shared.of_thread[thread.index] = sum;
    } else if (phase == kFindTotal && thread.index == 0) {
      float total = 0;
      for (const float sum : shared.of_thread) total += sum;
      shared.total = total;
      losses[thread.block] = logf(total) - (score(label) - shared.top);
    } else if (phase == kWrite) {
      for (unsigned c = thread.index; c < table.channels; c += kBlockThreads) {
        const float error = expf(score(c) - shared.top) / shared.total - (c == label ? 1.0F : 0.0F);
        gradient[row + c] = static_cast<T>(error / static_cast<float>(table.rows));
      }
    }
  }
};

template <class Use>
void with_type(const Table& table, const Use& use) {
  table.format == cuda::Format::bf16 ? use(__nv_bfloat16{}) : use(float{});
}

}  // namespace

void add_bias(cudaStream_t stream, const Table& table, void* y, const float* bias) {
  with_type(table, [&]<class T>(T) {
    cuda::launch_each(stream, table.rows * table.channels, AddBias<T>{table.channels, static_cast<T*>(y), bias});
  });
}

void sum_bias_gradient(cudaStream_t stream, const Table& table, const void* dy, float* gradient) {
  with_type(table, [&]<class T>(T) {
    cuda::launch_each(stream, table.channels, SumBiasGradient<T>{table, static_cast<const T*>(dy), gradient});
  });
}

void cross_entropy(cudaStream_t stream, const Table& table, const void* scores, const std::int32_t* labels,
                   float* losses, void* gradient) {
  with_type(table, [&]<class T>(T) {
    cuda::launch(stream, table.rows,
                 CrossEntropy<T>{table, static_cast<const T*>(scores), labels, losses, static_cast<T*>(gradient)});
  });
}

}  // namespace lockstep::cudnn
