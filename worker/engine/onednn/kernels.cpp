#include "worker/engine/onednn/kernels.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/engine/onednn/kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "common/device/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lockstep::HWY_NAMESPACE {

using onednn::kernels::Bias;
using onednn::kernels::Normalisation;
using onednn::kernels::NormalisedGradient;
using onednn::kernels::VectorPairs;

/// Calls `body(tag, index, channel)` over whole rows.
template <class Body>
HWY_INLINE void for_each_in_rows(Range rows, std::size_t channels, const Body& body) {
  for (std::size_t start = rows.offset * channels; start < rows.end() * channels; start += channels) {
    for_each_vector(channels, [&](auto d, std::size_t c) HWY_ATTR { body(d, start + c, c); });
  }
}

template <class D>
HWY_INLINE void add_to(float* total, D d, hn::Vec<D> value) {
  hn::StoreU(hn::Add(hn::LoadU(d, total), value), d, total);
}

template <class D>
HWY_INLINE hn::Vec<D> centred(const Normalisation& of, D d, std::size_t i, std::size_t c) {
  return hn::Sub(hn::LoadU(d, of.x + i), hn::LoadU(d, of.mean + c));
}

// Forward and backward share this, so that they agree to the bit on where ReLU cuts.
template <class D>
HWY_INLINE hn::Vec<D> affine(const Normalisation& of, D d, hn::Vec<D> centred_x, std::size_t c) {
  return hn::MulAdd(centred_x, hn::LoadU(d, of.scale + c), hn::LoadU(d, of.bias + c));
}

template <class D>
HWY_INLINE hn::Vec<D> where_positive(D d, hn::Vec<D> test, hn::Vec<D> value) {
  return hn::IfThenZeroElse(hn::Le(test, hn::Zero(d)), value);  // unlike Max, this lets NaN through to the loss
}

void sum_moments(Normalisation of, Range rows, const float* pivot, float* sums, float* squares) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    const auto shifted = hn::Sub(hn::LoadU(d, of.x + i), hn::LoadU(d, pivot + c));
    add_to(sums + c, d, shifted);
    add_to(squares + c, d, hn::Mul(shifted, shifted));
  });
}

void normalise(Normalisation of, Range rows, float* y) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    auto value = affine(of, d, centred(of, d, i, c), c);
    if (of.addend != nullptr) value = hn::Add(value, hn::LoadU(d, of.addend + i));
    hn::StoreU(of.relu ? where_positive(d, value, value) : value, d, y + i);
  });
}

void sum_gradients(Normalisation of, NormalisedGradient gradient, Range rows, float* sums, float* products) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    const auto x = centred(of, d, i, c);
    auto g = hn::LoadU(d, gradient.dy + i);
    if (gradient.more != nullptr) g = hn::Add(g, hn::LoadU(d, gradient.more + i));
    if (of.relu) g = where_positive(d, of.addend != nullptr ? hn::LoadU(d, gradient.y + i) : affine(of, d, x, c), g);
    if (of.addend != nullptr || gradient.more != nullptr) hn::StoreU(g, d, gradient.dy + i);
    add_to(sums + c, d, g);
    add_to(products + c, d, hn::Mul(g, x));
  });
}

void input_gradient(Normalisation of, const float* dy, Range rows, const float* slope, const float* offset, float* dx) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    const auto x = centred(of, d, i, c);
    auto g = hn::LoadU(d, dy + i);
    if (of.relu && of.addend == nullptr) g = where_positive(d, affine(of, d, x, c), g);
    const auto through_moments = hn::MulAdd(x, hn::LoadU(d, slope + c), hn::LoadU(d, offset + c));
    hn::StoreU(hn::MulAdd(g, hn::LoadU(d, of.scale + c), through_moments), d, dx + i);
  });
}

void add_bias(Bias of, Range rows) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    const auto value = hn::Add(hn::LoadU(d, of.y + i), hn::LoadU(d, of.bias + c));
    hn::StoreU(of.relu ? where_positive(d, value, value) : value, d, of.y + i);
  });
}

void sum_bias_gradients(Bias of, Range rows, float* dy, float* sums) {
  for_each_in_rows(rows, of.channels, [=](auto d, std::size_t i, std::size_t c) HWY_ATTR {
    if (of.relu) hn::StoreU(where_positive(d, hn::LoadU(d, of.y + i), hn::LoadU(d, dy + i)), d, dy + i);
    add_to(sums + c, d, hn::LoadU(d, dy + i));
  });
}

void add_weighted(const float* x, float weight, std::size_t count, float* sum) {
  for_each_vector(count, [=](auto d, std::size_t i)
                             HWY_ATTR { add_to(sum + i, d, hn::Mul(hn::LoadU(d, x + i), hn::Set(d, weight))); });
}

// Twelve sums hide the latency of two multiply-add units, and leave three of AVX2's registers for the factors.
constexpr std::size_t kTileRows = 6;
using TileTag = hn::CappedTag<float, onednn::kernels::kOverread / 2>;

/// The tile of add_outer_products() that starts at (i, j): six rows by two vectors.
HWY_INLINE void add_tile(const VectorPairs& of, std::size_t i, std::size_t j, float* sums) {
  const TileTag d;
  const std::size_t lanes = hn::Lanes(d);
  auto a0 = hn::Zero(d), a1 = a0, a2 = a0, a3 = a0, a4 = a0, a5 = a0;  // NOLINT(readability-isolate-declaration)
  auto b0 = a0, b1 = a0, b2 = a0, b3 = a0, b4 = a0, b5 = a0;           // NOLINT(readability-isolate-declaration)
  const auto each_row = [&](const auto& use) HWY_ATTR {
    use(0, a0, b0), use(1, a1, b1), use(2, a2, b2), use(3, a3, b3), use(4, a4, b4), use(5, a5, b5);
  };
  const std::size_t rows = std::min(kTileRows, of.left_size - i);
  const std::size_t columns = std::min(2 * lanes, of.right_size - j);
  float* corner = sums + i * of.right_size + j;
  for (std::size_t row = 0; row < rows; ++row) hwy::Prefetch(corner + row * of.right_size + columns - 1);
  for (std::size_t start = 0; start < of.depth * of.stride; start += of.stride) {
    hwy::Prefetch(of.right + start + j + 8 * of.stride);
    const auto first = hn::LoadU(d, of.right + start + j);
    const auto second = hn::LoadU(d, of.right + start + j + lanes);
    each_row([&](int row, auto& a, auto& b) HWY_ATTR {
      const auto factor = hn::Set(d, of.left[start + i + row]);
      a = hn::MulAdd(factor, first, a);
      b = hn::MulAdd(factor, second, b);
    });
  }
  HWY_ALIGN float tile[kTileRows][onednn::kernels::kOverread];
  each_row([&](int row, auto& a, auto& b) HWY_ATTR {
    hn::Store(a, d, tile[row]);
    hn::Store(b, d, tile[row] + lanes);
  });
  for (std::size_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](auto part, std::size_t c) HWY_ATTR {
      add_to(corner + row * of.right_size + c, part, hn::LoadU(part, tile[row] + c));
    });
  }
}

HWY_FLATTEN void add_outer_products(VectorPairs of, float* sums) {
  constexpr std::size_t kColumnsInCache = 256;
  for (std::size_t first = 0; first < of.right_size; first += kColumnsInCache) {
    const std::size_t end = std::min(first + kColumnsInCache, of.right_size);
    for (std::size_t i = 0; i < of.left_size; i += kTileRows) {
      for (std::size_t j = first; j < end; j += 2 * hn::Lanes(TileTag())) add_tile(of, i, j, sums);
    }
  }
}

void keep_larger(const float* x, float tap, std::size_t count, float* best, float* winner) {
  for_each_vector(count, [=](auto d, std::size_t i) HWY_ATTR {
    const auto rival = hn::LoadU(d, x + i);
    const auto holder = hn::LoadU(d, best + i);
    const auto wins = hn::Or(hn::Gt(rival, holder), hn::IsNaN(rival));
    hn::StoreU(hn::IfThenElse(wins, rival, holder), d, best + i);
    hn::StoreU(hn::IfThenElse(wins, hn::Set(d, tap), hn::LoadU(d, winner + i)), d, winner + i);
  });
}

void add_to_winner(const float* dy, const float* winner, float tap, std::size_t count, float* dx) {
  for_each_vector(count, [=](auto d, std::size_t i) HWY_ATTR {
    add_to(dx + i, d, hn::IfThenElseZero(hn::Eq(hn::LoadU(d, winner + i), hn::Set(d, tap)), hn::LoadU(d, dy + i)));
  });
}

}  // namespace lockstep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep {

HWY_EXPORT(sum_moments);
HWY_EXPORT(normalise);
HWY_EXPORT(sum_gradients);
HWY_EXPORT(input_gradient);
HWY_EXPORT(add_bias);
HWY_EXPORT(sum_bias_gradients);
HWY_EXPORT(add_weighted);
HWY_EXPORT(add_outer_products);
HWY_EXPORT(keep_larger);
HWY_EXPORT(add_to_winner);

void onednn::kernels::sum_moments(const Normalisation& of, Range rows, const float* pivot, float* sums,
                                  float* squares) {
  HWY_DYNAMIC_DISPATCH(sum_moments)(of, rows, pivot, sums, squares);
}

void onednn::kernels::normalise(const Normalisation& of, Range rows, float* y) {
  HWY_DYNAMIC_DISPATCH(normalise)(of, rows, y);
}

void onednn::kernels::sum_gradients(const Normalisation& of, const NormalisedGradient& gradient, Range rows,
                                    float* sums, float* products) {
  HWY_DYNAMIC_DISPATCH(sum_gradients)(of, gradient, rows, sums, products);
}

void onednn::kernels::input_gradient(const Normalisation& of, const float* dy, Range rows, const float* slope,
                                     const float* offset, float* dx) {
  HWY_DYNAMIC_DISPATCH(input_gradient)(of, dy, rows, slope, offset, dx);
}

void onednn::kernels::add_bias(const Bias& of, Range rows) { HWY_DYNAMIC_DISPATCH(add_bias)(of, rows); }

void onednn::kernels::sum_bias_gradients(const Bias& of, Range rows, float* dy, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_bias_gradients)(of, rows, dy, sums);
}

void onednn::kernels::add_weighted(const float* x, float weight, std::size_t count, float* sum) {
  HWY_DYNAMIC_DISPATCH(add_weighted)(x, weight, count, sum);
}

void onednn::kernels::add_outer_products(const VectorPairs& pairs, float* sums) {
  HWY_DYNAMIC_DISPATCH(add_outer_products)(pairs, sums);
}

void onednn::kernels::keep_larger(const float* x, float tap, std::size_t count, float* best, float* winner) {
  HWY_DYNAMIC_DISPATCH(keep_larger)(x, tap, count, best, winner);
}

void onednn::kernels::add_to_winner(const float* dy, const float* winner, float tap, std::size_t count, float* dx) {
  HWY_DYNAMIC_DISPATCH(add_to_winner)(dy, winner, tap, count, dx);
}

}  // namespace lockstep
#endif
