#pragma once

// Two sums down each column of a table, in two kernels and a fixed order. First each block sums a share of the rows
// for a few packs of columns, then the shares are summed in the same way.

#include <algorithm>

#include "worker/engine/cudnn/kernels/pack.h"

namespace lockstep::cudnn {

/// Eight packs are one cache line.
inline constexpr unsigned kPacksAcross = 8;
inline constexpr unsigned kRowsDown = kBlockThreads / kPacksAcross;
/// About as many as the largest GPUs hold at once.
inline constexpr unsigned kMostBlocks = 512;

inline unsigned row_shares(const Table& table) {
  constexpr unsigned kLeastRowsForThread = 4;
  const unsigned most = std::max(kMostBlocks / divide_up(table.packs(), kPacksAcross), 1U);
  return std::min(most, divide_up(table.rows, kRowsDown * kLeastRowsForThread));
}

/// `terms.column(pack)` gives a function of (index, first, second) that adds the terms of the pack at that index of the
/// table. `sink(share, channel, first, second)` takes the results.
template <class Terms, class Sink>
struct ColumnSums {
  static constexpr int kWidth = Terms::kWidth;
  static constexpr int kPhases = 2;
  struct Shared {
    // The padding spreads a warp's reads over all banks.
    float sums[2][kWidth][kBlockThreads + kPacksAcross];
  };

  unsigned rows;
  unsigned packs;
  unsigned shares;
  Terms terms;
  Sink sink;

  LOCKSTEP_KERNEL unsigned blocks_across() const { return divide_up(packs, kPacksAcross); }

  LOCKSTEP_KERNEL void operator()(int phase, Thread thread, Shared& shared) const {
    const unsigned share = thread.block / blocks_across();
    const unsigned across = thread.index % kPacksAcross;
    const unsigned down = thread.index / kPacksAcross;
    const unsigned pack = thread.block % blocks_across() * kPacksAcross + across;
    if (pack >= packs) return;
    if (phase == 0) {
      sum_rows(share * kRowsDown + down, pack, thread.index, shared);
    } else if (down < kWidth) {
      float first = 0;
      float second = 0;
      LOCKSTEP_UNROLL
      for (unsigned row = 0; row < kRowsDown; ++row) {
        first += shared.sums[0][down][row * kPacksAcross + across];
        second += shared.sums[1][down][row * kPacksAcross + across];
      }
      sink(share, pack * kWidth + down, first, second);
    }
  }

  LOCKSTEP_KERNEL void sum_rows(unsigned row, unsigned pack, unsigned slot, Shared& shared) const {
    const auto add_terms = terms.column(pack);
    Pack<kWidth> first{};
    Pack<kWidth> second{};
    const unsigned stride = shares * kRowsDown;
    // With no test between them, the loads of several rows go out together.
    for (; row + (Terms::kRowsInFlight - 1) * stride < rows; row += Terms::kRowsInFlight * stride) {
      LOCKSTEP_UNROLL
      for (int k = 0; k < Terms::kRowsInFlight; ++k) add_terms((row + k * stride) * packs + pack, first, second);
    }
    for (; row < rows; row += stride) add_terms(row * packs + pack, first, second);
    LOCKSTEP_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      shared.sums[0][lane][slot] = first[lane];
      shared.sums[1][lane][slot] = second[lane];
    }
  }
};

/// The first kernel's sink and the second's terms.
struct Shares {
  static constexpr int kWidth = 1;
  static constexpr int kRowsInFlight = 4;
  float2* sums;
  unsigned channels;

  LOCKSTEP_KERNEL void operator()(unsigned share, unsigned channel, float first, float second) const {
    sums[share * channels + channel] = {first, second};
  }
  LOCKSTEP_KERNEL auto column(unsigned /*channel*/) const {
    return [*this](unsigned index, Pack<1>& first, Pack<1>& second) {
      const float2 sum = sums[index];
      first[0] += sum.x;
      second[0] += sum.y;
    };
  }
};

/// `finish` gets each channel's totals, as share 0.
template <class Terms, class Finish>
void sum_columns(cudaStream_t stream, const Table& table, float* scratch, const Terms& terms, const Finish& finish) {
  const Shares shares{reinterpret_cast<float2*>(scratch), table.channels};
  const ColumnSums<Terms, Shares> partial{table.rows, table.packs(), row_shares(table), terms, shares};
  cuda::launch(stream, partial.blocks_across() * partial.shares, partial);
  const ColumnSums<Shares, Finish> total{partial.shares, table.channels, 1, shares, finish};
  cuda::launch(stream, total.blocks_across(), total);
}

}  // namespace lockstep::cudnn
