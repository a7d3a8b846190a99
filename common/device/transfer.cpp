#include "common/device/transfer.h"

namespace lockstep {

Buffer<float> on_host(Device& device, const Buffer<float>& values, Deadline deadline) {
  if (device.shares_host_memory()) return values;
  auto copy = allocate_host(values.size_bytes()).as<float>();
  const auto stream = device.make_stream();
  stream->copy(copy.data(), values.data(), values.size_bytes());
  stream->synchronize(deadline);
  return copy;
}

void to_device(Device& device, const Buffer<float>& memory, std::span<const float> values, Deadline deadline) {
  const auto stream = device.make_stream();
  stream->copy(memory.data(), values.data(), memory.size_bytes());
  stream->synchronize(deadline);
}

Buffer<float> on_device(Device& device, std::span<const float> values, Deadline deadline) {
  Buffer<float> memory = device.allocate<float>(values.size());
  to_device(device, memory, values, deadline);
  return memory;
}

}  // namespace lockstep
