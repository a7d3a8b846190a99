#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/base/units.h"
#include "worker/formats/input_file.h"

/// MNIST's format: two zero bytes, a type, the number of dimensions, their big-endian sizes, then the values. A file
/// may be gzipped.
namespace lockstep::idx {

/// An array is held in memory, so there is a limit.
inline constexpr std::size_t kMaxBytes = 4 * kGiB;

struct Array {
  std::vector<std::size_t> shape;
  std::vector<std::uint8_t> values;
};

/// Whether the file starts as IDX does.
bool recognise(const InputFile& file);

/// Unsigned bytes in so many dimensions. Anything else is an InputError, and so is any damage.
Array read(const InputFile& file, int dimensions);

}  // namespace lockstep::idx
