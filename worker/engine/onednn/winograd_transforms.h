#pragma once

#include <array>
#include <cstddef>

/// Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2015). In F(4x4, 3x3), a 6x6 patch d and a 3x3
/// filter g give a 4x4 tile as A'[(G g G') * (B' d B)]A, where * takes 36 products in place of 144.
namespace lockstep::onednn::winograd {

inline constexpr int kFilter = 3;
inline constexpr int kTile = 4;
inline constexpr int kPatch = kTile + kFilter - 1;
inline constexpr int kPoints = kPatch * kPatch;

enum class Transform {
  patch,            ///< B' d B
  filter,           ///< G g G'
  tile,             ///< A' m A
  tile_gradient,    ///< A dy A'
  filter_gradient,  ///< G' du G
};

/// A square of up to 6x6, row by row. Each element is a run of channels.
template <class Float>
using Square = std::array<Float*, kPoints>;

void transform(Transform which, const Square<const float>& from, const Square<float>& to, std::size_t channels);

}  // namespace lockstep::onednn::winograd
