#pragma once

#include <array>
#include <span>

#include "worker/data/view.h"
#include "worker/formats/image.h"

namespace lockstep {

/// Of red, green and blue, on the scale of 0 to 255.
struct PixelStatistics {
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{1, 1, 1};
};

/// Writes a view of `image` as `size` rows of normalised RGB pixels. Resizing is bilinear and antialiased, as PIL's and
/// torchvision's is, but with no rounding to bytes.
void resample(const Image& image, const View& view, const PixelStatistics& statistics, int size, std::span<float> out);

}  // namespace lockstep
