#include "worker/data/view.h"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

/// Halves go to the even side, as in Python, so that a centre crop takes the same pixels as torchvision's.
int nearest(double value) { return static_cast<int>(std::lrint(value)); }

ViewAxis whole(int length, int size) { return {0, length, size, 0}; }

ViewAxis padded_crop(int length, int size, const Random& random) {
  constexpr int kPadding = 4;
  const int pixels = static_cast<int>(random.below(0, 2 * kPadding + 1)) - kPadding;
  return {0, length, size, nearest(static_cast<double>(pixels) * size / length)};
}

ViewAxis centre_crop(int length, int shorter_side, int size) {
  const std::int64_t resized_shorter_side = nearest(size * 8.0 / 7);  // 256 for 224, and 342 for 299
  const auto resized = static_cast<int>(resized_shorter_side * length / shorter_side);
  return {0, length, resized, nearest((resized - size) / 2.0)};
}

View resized_crop(int width, int height, int size, const Random& random) {
  constexpr int kAttempts = 10;
  constexpr double kLeastArea = 0.08;
  constexpr double kWidestAspect = 4.0 / 3;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const Random draw = random.fork(attempt);
    const double area = std::lerp(kLeastArea, 1.0, draw.uniform(0)) * width * height;
    const double aspect = std::pow(kWidestAspect, 2 * draw.uniform(1) - 1);
    const int across = nearest(std::sqrt(area * aspect));
    const int down = nearest(std::sqrt(area / aspect));
    if (across < 1 || across > width || down < 1 || down > height) continue;
    return {{static_cast<int>(draw.below(2, width - across + 1)), across, size},
            {static_cast<int>(draw.below(3, height - down + 1)), down, size}};
  }
  const int across = std::min(width, nearest(height * kWidestAspect));
  const int down = std::min(height, nearest(width * kWidestAspect));
  return {{(width - across) / 2, across, size}, {(height - down) / 2, down, size}};
}

View random_view(Framing framing, const Random& random, int width, int height, int size) {
  if (framing == Framing::photograph) return resized_crop(width, height, size, random);
  return {padded_crop(width, size, random.fork(0)), padded_crop(height, size, random.fork(1))};
}

View fixed_view(Framing framing, int width, int height, int size) {
  if (framing == Framing::thumbnail) return {whole(width, size), whole(height, size)};
  const int shorter_side = std::min(width, height);
  return {centre_crop(width, shorter_side, size), centre_crop(height, shorter_side, size)};
}

}  // namespace

View choose_view(Framing framing, Augmentation augmentation, const Random& random, int width, int height, int size) {
  View view = augmentation == Augmentation::crop_and_flip
                  ? random_view(framing, random.fork("crop"), width, height, size)
                  : fixed_view(framing, width, height, size);
  view.flipped = augmentation != Augmentation::none && random.fork("flip").below(0, 2) == 1;
  return view;
}

}  // namespace lockstep
