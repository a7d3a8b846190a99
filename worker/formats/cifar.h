#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "worker/formats/input_file.h"

/// CIFAR's binary version has no header. A record is a label (in CIFAR-100, a coarse and a fine one), and then an image
/// as planes of red, green and blue.
namespace lockstep::cifar {

inline constexpr int kSide = 32;

/// 10 or 100, if the file has such labels where records would start.
std::optional<int> recognise(const InputFile& file);

/// Throws an InputError if the file is from CIFAR's Python version, the usual mistake.
void refuse_pickle(const InputFile& file);

/// Appends each record's (fine) label, and its image as RGB pixels. Throws an InputError unless the file is whole and
/// has so many classes.
void read(const InputFile& file, int classes, std::vector<std::uint8_t>& labels, std::vector<std::uint8_t>& pixels);

}  // namespace lockstep::cifar
