#pragma once

#include "common/device/cuda/launch.h"
#include "worker/engine/cudnn/kernels/kernels.h"

namespace lockstep::cudnn {

using cuda::divide_up;
using cuda::kBlockThreads;
using cuda::Thread;

/// Neighbouring channels of one row, in registers.
template <int kWidth>
struct Pack {
  float lanes[kWidth];

  LOCKSTEP_KERNEL float& operator[](int lane) { return lanes[lane]; }
  LOCKSTEP_KERNEL float operator[](int lane) const { return lanes[lane]; }
};

/// Memory as packs of `kLanes` values of type T, each moved with the widest instructions that fit.
template <class T, int kLanes>
struct Packed {
  static constexpr int kWidth = kLanes;
  using Values = Pack<kWidth>;
  using Single = Packed<T, 1>;

  struct alignas(sizeof(T) * kWidth < 16 ? sizeof(T) * kWidth : 16) Stored {
    T lanes[kWidth];
  };

  LOCKSTEP_KERNEL static Values load(const void* memory, unsigned pack) {
    const Stored stored = static_cast<const Stored*>(memory)[pack];
    Values values;
    LOCKSTEP_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) values[lane] = static_cast<float>(stored.lanes[lane]);
    return values;
  }

  LOCKSTEP_KERNEL static void store(void* memory, unsigned pack, const Values& values) {
    Stored stored;
    LOCKSTEP_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) stored.lanes[lane] = static_cast<T>(values[lane]);
    static_cast<Stored*>(memory)[pack] = stored;
  }
};

/// Calls `use` with the Packed type that suits the table.
template <class Use>
void with_packing(const Table& table, const Use& use) {
  const bool wide = table.pack_width() > 1;
  if (table.format == cuda::Format::bf16) {
    wide ? use(Packed<__nv_bfloat16, 8>{}) : use(Packed<__nv_bfloat16, 1>{});
  } else {
    wide ? use(Packed<float, 4>{}) : use(Packed<float, 1>{});
  }
}

}  // namespace lockstep::cudnn
