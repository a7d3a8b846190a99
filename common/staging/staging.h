#pragma once

#include "common/device/timeline.h"
#include "common/staging/buffer_pool.h"

namespace lockstep {

/// Lets host code work on device memory, a segment at a time, through pinned slots. Where the device shares the host's
/// memory it copies nothing that it need not, so a backend is written once for both.
class Staging {
 public:
  /// `slots` is how many segments are usually under way. The copies and sums go into `timeline`.
  Staging(Device& device, std::size_t segment_elements, std::size_t slots, Timeline* timeline = nullptr);

  BufferPool& pool() { return pool_; }

  /// The values on the host, once `stream` has got here. It may be `values` itself.
  Buffer<float> to_host(Stream& stream, std::span<float> values);

  /// Host memory from which to_device(values) costs least.
  Buffer<float> landing_for(std::span<float> values);

  // These keep `host` alive until the stream has read it.
  void to_device(Stream& stream, std::span<float> values, const Buffer<float>& host);
  /// Always on the same stream.
  void add_to_device(Stream& stream, std::span<float> sum, const Buffer<float>& host);

 private:
  bool shared_;
  Timeline* timeline_;
  BufferPool pool_;
  Buffer<float> addend_;
};

}  // namespace lockstep
