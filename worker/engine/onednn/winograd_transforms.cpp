#include "worker/engine/onednn/winograd_transforms.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/engine/onednn/winograd_transforms.cpp"
#include <hwy/foreach_target.h>

#include "common/device/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {

using onednn::winograd::Square;
using onednn::winograd::Transform;

template <int kRows, int kColumns>
struct Matrix {
  static constexpr int kOut = kRows;
  static constexpr int kIn = kColumns;
  float at[kRows][kColumns];

  [[nodiscard]] constexpr Matrix<kColumns, kRows> transposed() const {
    Matrix<kColumns, kRows> result{};
    for (int i = 0; i < kRows * kColumns; ++i) result.at[i % kColumns][i / kColumns] = at[i / kColumns][i % kColumns];
    return result;
  }
};

// Interpolation at 0, p, -p, q, -q and infinity. These round several times less than the usual p = 1 and q = 2.
constexpr float kP = 0.625F;
constexpr float kQ = 1.5F;
constexpr float kPP = kP * kP;
constexpr float kQQ = kQ * kQ;
constexpr float kAtP = 1 / (2 * kPP * (kPP - kQQ));
constexpr float kAtQ = 1 / (2 * kQQ * (kQQ - kPP));

// clang-format off
constexpr Matrix<6, 6> kBTransposed{{{kPP * kQQ, 0,         -kPP - kQQ, 0,          1, 0},
                                     {0,         -kP * kQQ, -kQQ,       kP,         1, 0},
                                     {0,         kP * kQQ,  -kQQ,       -kP,        1, 0},
                                     {0,         -kQ * kPP, -kPP,       kQ,         1, 0},
                                     {0,         kQ * kPP,  -kPP,       -kQ,        1, 0},
                                     {0,         kPP * kQQ, 0,          -kPP - kQQ, 0, 1}}};
constexpr Matrix<3, 6> kGTransposed{{{1 / (kPP * kQQ), kAtP,       kAtP,       kAtQ,       kAtQ,       0},
                                     {0,               kAtP * kP,  -kAtP * kP, kAtQ * kQ,  -kAtQ * kQ, 0},
                                     {0,               kAtP * kPP, kAtP * kPP, kAtQ * kQQ, kAtQ * kQQ, 1}}};
constexpr Matrix<4, 6> kATransposed{{{1, 1,        1,         1,        1,         0},
                                     {0, kP,       -kP,       kQ,       -kQ,       0},
                                     {0, kPP,      kPP,       kQQ,      kQQ,       0},
                                     {0, kPP * kP, -kPP * kP, kQQ * kQ, -kQQ * kQ, 1}}};
// clang-format on
constexpr auto kG = kGTransposed.transposed();
constexpr auto kA = kATransposed.transposed();

/// Unrolled, so that the compiler drops the zeros.
template <const auto& kMatrix, class D, class From, class To>
HWY_INLINE void times_column(D d, const From& from, const To& to) {
  HWY_ALIGN float column[kMatrix.kIn][hn::MaxLanes(D())];  // ends up in registers
#pragma GCC unroll 6
  for (int i = 0; i < kMatrix.kIn; ++i) hn::Store(hn::LoadU(d, from(i)), d, column[i]);
#pragma GCC unroll 6
  for (int row = 0; row < kMatrix.kOut; ++row) {
    auto sum = hn::Zero(d);
#pragma GCC unroll 6
    for (int i = 0; i < kMatrix.kIn; ++i) {
      if (kMatrix.at[row][i] != 0) sum = hn::MulAdd(hn::Set(d, kMatrix.at[row][i]), hn::Load(d, column[i]), sum);
    }
    hn::StoreU(sum, d, to(row));
  }
}

/// to = M from M', a column at a time and then a row at a time.
template <const auto& kMatrix>
void on_both_sides(const Square<const float>& from, const Square<float>& to, std::size_t channels) {
  constexpr int kIn = kMatrix.kIn;
  constexpr int kOut = kMatrix.kOut;
  for_each_vector(channels, [&](auto d, std::size_t c) HWY_ATTR {
    HWY_ALIGN float half[kOut][kIn][hn::MaxLanes(decltype(d)())];
    for (int column = 0; column < kIn; ++column) {
      times_column<kMatrix>(
          d, [&](int i) { return from[i * kIn + column] + c; }, [&](int i) { return half[i][column]; });
    }
    for (int row = 0; row < kOut; ++row) {
      times_column<kMatrix>(d, [&](int i) { return half[row][i]; }, [&](int i) { return to[row * kOut + i] + c; });
    }
  });
}

void transform_square(Transform which, const Square<const float>& from, const Square<float>& to, std::size_t channels) {
  switch (which) {
    case Transform::patch:
      return on_both_sides<kBTransposed>(from, to, channels);
    case Transform::filter:
      return on_both_sides<kG>(from, to, channels);
    case Transform::tile:
      return on_both_sides<kATransposed>(from, to, channels);
    case Transform::tile_gradient:
      return on_both_sides<kA>(from, to, channels);
    case Transform::filter_gradient:
      return on_both_sides<kGTransposed>(from, to, channels);
  }
}

}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(transform_square);

void onednn::winograd::transform(Transform which, const Square<const float>& from, const Square<float>& to,
                                 std::size_t channels) {
  HWY_DYNAMIC_DISPATCH(transform_square)(which, from, to, channels);
}

}  // namespace lockstep
#endif
