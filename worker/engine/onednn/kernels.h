#pragma once

#include <cstddef>

#include "common/exchange/bucket.h"

/// Vector loops for one thread, with the widest instructions that this processor has. An NHWC activation is a matrix
/// with a row for each pixel. Rows are read in order, and what belongs to a channel stays in the first-level cache.
namespace lockstep::onednn::kernels {

/// y = relu((x - mean) * scale + bias + addend).
struct Normalisation {
  std::size_t channels;
  const float* x;
  const float* addend;  ///< or null
  bool relu;
  // For each channel.
  const float* mean;
  const float* scale;
  const float* bias;
};

/// The gradient before the ReLU is g = (dy + more) where y > 0, and 0 elsewhere.
struct NormalisedGradient {
  float* dy;
  const float* more;  ///< or null
  const float* y;     ///< read only if there is an addend; otherwise x tells where y > 0
};

/// Adds up x - pivot and its square, for each channel.
void sum_moments(const Normalisation& of, Range rows, const float* pivot, float* sums, float* squares);

void normalise(const Normalisation& of, Range rows, float* y);

/// Adds up g and g * (x - mean), for each channel. Leaves g in `dy` if there is an addend or `more`.
void sum_gradients(const Normalisation& of, const NormalisedGradient& gradient, Range rows, float* sums,
                   float* products);

/// dx = g * scale + (x - mean) * slope + offset, after sum_gradients(). `dx` may be x.
void input_gradient(const Normalisation& of, const float* dy, Range rows, const float* slope, const float* offset,
                    float* dx);

/// y = relu(y + bias).
struct Bias {
  std::size_t channels;
  const float* bias;
  bool relu;
  float* y;
};

void add_bias(const Bias& of, Range rows);

/// Leaves the gradient before the ReLU in `dy`, and adds it up for each channel.
void sum_bias_gradients(const Bias& of, Range rows, float* dy, float* sums);

void add_weighted(const float* x, float weight, std::size_t count, float* sum);

/// `depth` pairs of vectors, each pair `stride` after the last.
struct VectorPairs {
  const float* left;
  std::size_t left_size;
  const float* right;
  std::size_t right_size;
  std::size_t depth;
  std::size_t stride;
};

/// So many floats after each of those vectors must be readable.
inline constexpr std::size_t kOverread = 32;

/// sums[i * right_size + j] += left[i] * right[j], for each pair.
void add_outer_products(const VectorPairs& pairs, float* sums);

/// Where `x` beats `best` or is NaN, it takes its place and `winner` becomes `tap`.
void keep_larger(const float* x, float tap, std::size_t count, float* best, float* winner);

/// Adds `dy` to `dx` where `winner` is `tap`.
void add_to_winner(const float* dy, const float* winner, float tap, std::size_t count, float* dx);

}  // namespace lockstep::onednn::kernels
