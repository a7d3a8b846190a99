#pragma once

#include <cstdint>
#include <memory>

#include "common/device/device.h"

namespace lockstep {

/// The processor. Its streams do their work at once, on the calling thread.
std::unique_ptr<Device> make_host_device();

/// The processor, behaving as awkwardly as a GPU: each stream runs on its own thread after seeded delays, and memory
/// starts as NaN, so that a missing wait gives a wrong result. It is for checking backends, never for timing them.
/// With `shares_host_memory` off, backends must also stage their copies.
std::unique_ptr<Device> make_delayed_device(std::uint64_t seed, bool shares_host_memory);

}  // namespace lockstep
