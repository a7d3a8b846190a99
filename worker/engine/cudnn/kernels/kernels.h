#pragma once

#include <cstdint>

#include "common/device/cuda/vector_kernels.h"
#include "worker/engine/averaging.h"
#include "worker/model/graph.h"

/// The layers that are not convolutions. Activations are NHWC in fp32 or bf16, start at multiples of 16 bytes and have
/// fewer than 2^31 elements. Parameters, statistics and all arithmetic are fp32. Sums have a fixed order.
namespace lockstep::cudnn {

/// An activation as a table: a row for each pixel of each sample, and a column for each channel.
struct Table {
  cuda::Format format;
  unsigned rows;
  unsigned channels;

  [[nodiscard]] std::size_t size() const { return std::size_t{rows} * channels; }
  /// How many channels a thread takes: 16 bytes' worth if they divide so, and otherwise one.
  [[nodiscard]] unsigned pack_width() const {
    const auto widest = static_cast<unsigned>(16 / element_bytes(format));
    return channels % widest == 0 ? widest : 1;
  }
  [[nodiscard]] unsigned packs() const { return channels / pack_width(); }
};

/// How many floats of scratch memory a sum down the table's columns needs.
std::size_t scratch_floats(const Table& table);

struct BatchNorm {
  /// Rows of `saved`.
  enum Saved { kMean, kInverseDeviation, kScale, kBias, kMeanGradient, kSlope, kSavedRows };

  Table table;
  float epsilon;
  const void* x;
  const void* addend;  ///< or null
  void* y;
  /// With ReLU, a byte for each pack whose bits say what passed, so that backward need not read y. Otherwise null.
  std::uint8_t* passed;

  void* dy;                ///< if there is an addend, this is left holding its gradient
  const void* another_dy;  ///< a second term of the output's gradient, or null
  void* dx;                ///< may be x, or null

  const float* weight;
  const float* bias;
  float* weight_gradient;
  float* bias_gradient;
  float* running_mean;
  float* running_variance;
  float* saved;  ///< kSavedRows rows of a float for each channel
  float* scratch;
};

void batch_norm_forward(cudaStream_t stream, const BatchNorm& layer);
/// With the running statistics.
void batch_norm_evaluate(cudaStream_t stream, const BatchNorm& layer);
void batch_norm_backward(cudaStream_t stream, const BatchNorm& layer);

struct Pooling {
  Table input;
  Table output;
  Shape input_shape;
  Shape output_shape;
  Window window;
  const void* x;
  void* y;
  std::uint8_t* winners;  ///< a tap for each element of y
  const void* dy;
  void* dx;
};

inline constexpr int kMostPoolingTaps = 256;

void max_pool_forward(cudaStream_t stream, const Pooling& layer);
void max_pool_backward(cudaStream_t stream, const Pooling& layer);

/// Either pass of an average pool. `written` describes `to`.
void average(cudaStream_t stream, const Table& written, const Averaging& averaging, const void* from, void* to);

/// y = relu(y + bias).
struct Bias {
  Table table;
  bool relu;
  void* y;
  void* dy;  ///< backward leaves the gradient before the ReLU here
  const float* bias;
  float* bias_gradient;
  float* scratch;
};

void bias_forward(cudaStream_t stream, const Bias& layer);
void bias_backward(cudaStream_t stream, const Bias& layer);

/// Neighbouring columns of a table.
struct Columns {
  void* table;
  unsigned of;  ///< how many the table has
  unsigned first = 0;
};

void copy_columns(cudaStream_t stream, const Table& copied, const Columns& from, const Columns& to);

/// Either pass. The key is in device memory, so that a captured launch sees each step's.
void drop_out(cudaStream_t stream, const Table& table, const Dropout& dropout, const std::uint64_t* noise_key,
              const void* from, void* to);
/// Unlike a copy, this needs no host memory to stay as it is.
void set_key(cudaStream_t stream, std::uint64_t* key, std::uint64_t value);

/// Writes each row's loss, and the gradient of their mean.
void cross_entropy(cudaStream_t stream, const Table& table, const void* scores, const std::int32_t* labels,
                   float* losses, void* gradient);

}  // namespace lockstep::cudnn
