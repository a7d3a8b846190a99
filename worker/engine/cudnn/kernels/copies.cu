// Layers that only pass elements on: concatenation and dropout.
#include <numeric>

#include "worker/engine/cudnn/kernels/pack.h"

namespace lockstep::cudnn {
namespace {

/// Its columns count packs.
template <class Packing>
struct CopyColumns {
  unsigned packs;
  Columns from;
  Columns to;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    const auto place = [&](const Columns& in) { return index / packs * in.of + in.first + index % packs; };
    Packing::store(to.table, place(to), Packing::load(from.table, place(from)));
  }
};

template <class Packing>
struct Mask {
  Dropout dropout;
  const std::uint64_t* noise_key;
  const void* from;
  void* to;

  LOCKSTEP_KERNEL void operator()(unsigned index) const {
    auto values = Packing::load(from, index);
    LOCKSTEP_UNROLL
    for (int lane = 0; lane < Packing::kWidth; ++lane) {
      values[lane] *= dropout.factor(*noise_key, index * Packing::kWidth + lane);
    }
    Packing::store(to, index, values);
  }
};

struct SetKey {
  std::uint64_t* key;
  std::uint64_t value;

  LOCKSTEP_KERNEL void operator()(unsigned /*thread*/) const { *key = value; }
};

}  // namespace

void copy_columns(cudaStream_t stream, const Table& copied, const Columns& from, const Columns& to) {
  unsigned grain = copied.channels;
  for (const unsigned edge : {from.of, from.first, to.of, to.first}) grain = std::gcd(grain, edge);
  with_packing({copied.format, copied.rows, grain}, [&]<class Packing>(Packing) {
    constexpr unsigned kWidth = Packing::kWidth;
    const auto in_packs = [](const Columns& c) { return Columns{c.table, c.of / kWidth, c.first / kWidth}; };
    const unsigned packs = copied.channels / kWidth;
    cuda::launch_each(stream, copied.rows * packs, CopyColumns<Packing>{packs, in_packs(from), in_packs(to)});
  });
}

void drop_out(cudaStream_t stream, const Table& table, const Dropout& dropout, const std::uint64_t* noise_key,
              const void* from, void* to) {
  with_packing(table, [&]<class Packing>(Packing) {
    cuda::launch_each(stream, table.rows * table.packs(), Mask<Packing>{dropout, noise_key, from, to});
  });
}

void set_key(cudaStream_t stream, std::uint64_t* key, std::uint64_t value) {
  cuda::launch_each(stream, 1, SetKey{key, value});
}

}  // namespace lockstep::cudnn
