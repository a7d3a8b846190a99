// The loss's table has one row a sample, so it is too small to need packs.
#include <cmath>

#include "worker/engine/cudnn/kernels/pack.h"

namespace lockstep::cudnn {
namespace {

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

void cross_entropy(cudaStream_t stream, const Table& table, const void* scores, const std::int32_t* labels,
                   float* losses, void* gradient) {
  with_type(table, [&]<class T>(T) {
    cuda::launch(stream, table.rows,
                 CrossEntropy<T>{table, static_cast<const T*>(scores), labels, losses, static_cast<T*>(gradient)});
  });
}

}  // namespace lockstep::cudnn
