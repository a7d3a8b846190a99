#pragma once

#include "common/device/device.h"

/// Whole copies that are waited for, outside the timed steps.
namespace lockstep {

/// Device memory on the host: itself, or a copy.
Buffer<float> on_host(Device& device, const Buffer<float>& values, Deadline deadline);
/// Copies `values` into device memory of the same length.
void to_device(Device& device, const Buffer<float>& memory, std::span<const float> values, Deadline deadline);
/// New device memory that holds `values`.
Buffer<float> on_device(Device& device, std::span<const float> values, Deadline deadline);

}  // namespace lockstep
