#pragma once

#include <span>

#include "common/exchange/bucket.h"

namespace lockstep::shm {

/// Replaces that range of every array with their mean, summed in the order given. It reads and writes each just once.
void average_across(std::span<float* const> arrays, Range range);

}  // namespace lockstep::shm
