// A thread writes one pack. Backward gathers instead of scattering, so it needs no atomics and no cleared memory.
#include <cmath>

#include "worker/engine/cudnn/kernels/pack.h"

namespace lockstep::cudnn {
namespace {

/// A pack's place in a batch of images.
struct Place {
  int sample;
  int down;
  int across;
  unsigned pack;

  LOCKSTEP_KERNEL static Place at(unsigned index, const Shape& shape, unsigned packs) {
    const unsigned pixel = index / packs;
    const unsigned line = pixel / shape.width;
    return {static_cast<int>(line / shape.height), static_cast<int>(line % shape.height),
            static_cast<int>(pixel % shape.width), index % packs};
  }
  LOCKSTEP_KERNEL unsigned index(const Shape& shape, unsigned packs) const {
    return ((sample * shape.height + down) * shape.width + across) * packs + pack;
  }
};

LOCKSTEP_KERNEL int lesser(int a, int b) { return a < b ? a : b; }
LOCKSTEP_KERNEL int greater(int a, int b) { return a > b ? a : b; }

template <int kWidth>
struct alignas(kWidth) Taps {
  std::uint8_t lanes[kWidth];
};

template <class Packing>
struct MaxPool {
  Pooling layer;
  unsigned packs;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    const Window& window = layer.window;
    const Place out = Place::at(index, layer.output_shape, packs);
    const int top = out.down * window.stride - window.pad_height;
    const int left = out.across * window.stride - window.pad_width;
    typename Packing::Values best{};
    Taps<Packing::kWidth> winners{};
    bool is_first = true;
    for (int down = greater(top, 0); down < lesser(top + window.height, layer.input_shape.height); ++down) {
      for (int across = greater(left, 0); across < lesser(left + window.width, layer.input_shape.width); ++across) {
        const auto x =
            Packing::load(layer.x, Place{out.sample, down, across, out.pack}.index(layer.input_shape, packs));
        LOCKSTEP_UNROLL
        for (int lane = 0; lane < Packing::kWidth; ++lane) {
          if (is_first || x[lane] > best[lane] || std::isnan(x[lane])) {  // the first of equals wins, as in PyTorch
            best[lane] = x[lane];
            winners.lanes[lane] = static_cast<std::uint8_t>((down - top) * window.width + across - left);
          }
        }
        is_first = false;
      }
    }
    Packing::store(layer.y, index, best);
    reinterpret_cast<Taps<Packing::kWidth>*>(layer.winners)[index] = winners;
  }
};

template <class Packing>
struct MaxPoolGradient {
  Pooling layer;
  unsigned packs;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    const Window& window = layer.window;
    const Place in = Place::at(index, layer.input_shape, packs);
    const int padded_down = in.down + window.pad_height;
    const int padded_across = in.across + window.pad_width;
    const int last_down = lesser(padded_down / window.stride, layer.output_shape.height - 1);
    const int last_across = lesser(padded_across / window.stride, layer.output_shape.width - 1);
    typename Packing::Values sum{};
    for (int down = last_down; down >= 0 && padded_down - down * window.stride < window.height; --down) {
      for (int across = last_across; across >= 0 && padded_across - across * window.stride < window.width; --across) {
        const int tap = (padded_down - down * window.stride) * window.width + padded_across - across * window.stride;
        const unsigned out = Place{in.sample, down, across, in.pack}.index(layer.output_shape, packs);
        const auto winners = reinterpret_cast<const Taps<Packing::kWidth>*>(layer.winners)[out];
        const auto dy = Packing::load(layer.dy, out);
        LOCKSTEP_UNROLL
        for (int lane = 0; lane < Packing::kWidth; ++lane) sum[lane] += winners.lanes[lane] == tap ? dy[lane] : 0;
      }
    }
    Packing::store(layer.dx, index, sum);
  }
};

template <class Packing>
struct Average {
  Averaging averaging;
  unsigned packs;
  const void* from;
  void* to;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    typename Packing::Values sum{};
    averaging.for_each_term(index / packs, [&](std::size_t pixel, float weight) {
      const auto term = Packing::load(from, static_cast<unsigned>(pixel) * packs + index % packs);
      LOCKSTEP_UNROLL
      for (int lane = 0; lane < Packing::kWidth; ++lane) sum[lane] += weight * term[lane];
    });
    Packing::store(to, index, sum);
  }
};

template <template <class> class Kernel>
void write_each_pack(cudaStream_t stream, const Table& table, const Pooling& layer) {
  with_packing(table, [&]<class Packing>(Packing) {
    cuda::launch_each(stream, table.rows * table.packs(), Kernel<Packing>{layer, table.packs()});
  });
}

}  // namespace

void max_pool_forward(cudaStream_t stream, const Pooling& layer) {
  write_each_pack<MaxPool>(stream, layer.output, layer);
}

void max_pool_backward(cudaStream_t stream, const Pooling& layer) {
  write_each_pack<MaxPoolGradient>(stream, layer.input, layer);
}

void average(cudaStream_t stream, const Table& written, const Averaging& averaging, const void* from, void* to) {
  with_packing(written, [&]<class Packing>(Packing) {
    cuda::launch_each(stream, written.rows * written.packs(), Average<Packing>{averaging, written.packs(), from, to});
  });
}

}  // namespace lockstep::cudnn
