#pragma once

#include <vector>

#include "common/device/device.h"
#include "common/device/gpu.h"

namespace lockstep::cuda {

/// The GPUs that this process may use, at least one. It opens none of them, so it takes none of their memory.
/// Throws an InputError that says why there are none.
std::vector<Gpu> list_gpus();

/// By its place in that list. The device's name() is the GPU's.
std::unique_ptr<Device> open_gpu(int ordinal);

bool is_gpu(const Device& device);

/// Of the runtime library and of the driver, as "13.0".
std::string runtime_version();
std::string driver_version();

}  // namespace lockstep::cuda
