#include "tests/gpu/standin/convolve.h"

#include <cstring>
#include <vector>

#include "common/wire/wire.h"

namespace lockstep::standin {
namespace {

using enum ConvolutionCall::Role;
using Index = std::int64_t;

std::size_t extent(const Tensor& tensor) {
  std::size_t last = 0;
  for (int axis = 0; axis < 4; ++axis) last += (tensor.dimensions[axis] - 1) * tensor.strides[axis];
  return last + 1;
}

bool is_zero(const Tensor& tensor) {
  const auto* bytes = static_cast<const char*>(tensor.data);
  return bytes[0] == 0 && std::memcmp(bytes, bytes + 1, tensor.bytes() - 1) == 0;
}

/// All three passes visit the same products; they differ in which factor is the unknown.
void accumulate(const ConvolutionCall& call, const std::array<float*, 3>& data, Index n, Index p, Index q, Index tap) {
  const auto& [x, w, y] = call.tensors;
  const Index r = tap / w.dimensions[3];
  const Index s = tap % w.dimensions[3];
  const Index down = p * call.stride[0] - call.padding[0] + r;
  const Index across = q * call.stride[1] - call.padding[1] + s;
  if (down < 0 || down >= x.dimensions[2] || across < 0 || across >= x.dimensions[3]) return;
  const Index channels = x.dimensions[1];
  const Index x_step = x.strides[1];
  const Index w_step = w.strides[1];
  float* in = data[kX] + n * x.strides[0] + down * x.strides[2] + across * x.strides[3];
  for (Index k = 0; k < y.dimensions[1]; ++k) {
    float* filter = data[kW] + k * w.strides[0] + r * w.strides[2] + s * w.strides[3];
    float& out = data[kY][n * y.strides[0] + k * y.strides[1] + p * y.strides[2] + q * y.strides[3]];
    const float dy = out;
    if (call.result == kX) {
      for (Index c = 0; c < channels; ++c) in[c * x_step] += dy * filter[c * w_step];
    } else if (call.result == kW) {
      for (Index c = 0; c < channels; ++c) filter[c * w_step] += dy * in[c * x_step];
    } else {
      float sum = 0;
      for (Index c = 0; c < channels; ++c) sum += in[c * x_step] * filter[c * w_step];
      out += sum;
    }
  }
}

}  // namespace

std::size_t Tensor::bytes() const { return extent(*this) * (is_bf16 ? 2 : 4); }

void convolve(const ConvolutionCall& call) {
  const Tensor& result = call.tensors[call.result];
  std::memset(result.data, 0, result.bytes());
  if (is_zero(call.tensors[kX]) && is_zero(call.tensors[kY]) && is_zero(call.tensors[kW])) return;  // the tuner's

  std::array<std::vector<float>, 3> widened;
  std::array<float*, 3> data{};
  for (const auto role : {kX, kW, kY}) {
    const Tensor& tensor = call.tensors[role];
    data[role] = static_cast<float*>(tensor.data);
    if (!tensor.is_bf16) continue;
    widened[role].resize(extent(tensor));
    widen(Wire::bf16, widened[role], {static_cast<const std::uint16_t*>(tensor.data), extent(tensor)});
    data[role] = widened[role].data();
  }
  const auto [samples, filters, height, width] = call.tensors[kY].dimensions;
  const Index taps = call.tensors[kW].dimensions[2] * call.tensors[kW].dimensions[3];
  for (Index pixel = 0; pixel < samples * height * width; ++pixel) {
    for (Index tap = 0; tap < taps; ++tap) {
      accumulate(call, data, pixel / width / height, pixel / width % height, pixel % width, tap);
    }
  }
  if (result.is_bf16)
    narrow(Wire::bf16, {static_cast<std::uint16_t*>(result.data), extent(result)}, widened[call.result]);
}

}  // namespace lockstep::standin
