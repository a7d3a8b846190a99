#pragma once

#include "common/base/random.h"
#include "worker/data/data_set.h"

namespace lockstep {

/// Which part of an image a sample shows along one axis: `length` pixels from `start` are resized to `resized`, and the
/// sample takes its own size of those from `shift` on. What lies outside them is black.
struct ViewAxis {
  int start = 0;
  int length = 0;
  int resized = 0;
  int shift = 0;

  bool operator==(const ViewAxis&) const = default;
};

struct View {
  ViewAxis x;
  ViewAxis y;
  bool flipped = false;  ///< left for right

  bool operator==(const View&) const = default;
};

/// The two customs for making a square sample of an image.
enum class Framing {
  /// All of it. A random crop pads it by four of its pixels first (He et al., 2016).
  thumbnail,
  /// The centre, once the shorter side is resized to 8/7 of the sample's. A random crop takes 8% to all of the area, at
  /// an aspect from 3/4 to 4/3 (Szegedy et al., 2015).
  photograph,
};

/// Makes no use of `random` with no augmentation, which is the view for evaluation.
View choose_view(Framing framing, Augmentation augmentation, const Random& random, int width, int height, int size);

}  // namespace lockstep
