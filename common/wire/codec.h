#pragma once

#include "common/device/timeline.h"
#include "common/staging/buffer_pool.h"
#include "common/wire/wire.h"

namespace lockstep {

/// Turns host floats into payloads and back. On an fp32 wire both are the same memory.
class Codec {
 public:
  Codec(Wire wire, BufferPool& pool, Timeline* timeline = nullptr) : wire_(wire), pool_(pool), timeline_(timeline) {}

  [[nodiscard]] bool narrows() const { return wire_ != Wire::fp32; }
  [[nodiscard]] std::size_t payload_bytes(std::size_t elements) const { return elements * element_bytes(wire_); }

  /// The mean needs one division by the workers. A narrow wire needs it first, or sums would overflow fp16;
  /// otherwise the optimizer does it for nothing.
  [[nodiscard]] float scale_before(int workers) const { return narrows() ? 1.0F / workers : 1; }
  [[nodiscard]] float scale_after(int workers) const { return narrows() ? 1 : 1.0F / workers; }

  /// `factor` applies only where it narrows.
  Bytes encode(const Buffer<float>& values, float factor = 1);
  Buffer<float> decode(const Bytes& payload);
  void decode_into(std::span<float> values, const Bytes& payload) const;

 private:
  Wire wire_;
  BufferPool& pool_;
  Timeline* timeline_;
};

}  // namespace lockstep
