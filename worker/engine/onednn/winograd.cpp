#include "worker/engine/onednn/winograd.h"

#include <algorithm>
#include <vector>

#include "worker/engine/onednn/gemm.h"
#include "worker/engine/onednn/layer.h"
#include "worker/engine/onednn/winograd_transforms.h"

namespace lockstep::onednn {
namespace {

using winograd::kFilter;
using winograd::kPatch;
using winograd::kPoints;
using winograd::kTile;
using winograd::Square;
using winograd::Transform;
using winograd::transform;

/// In tiles. Shorter runs make for slower products, and longer ones leave the cache.
constexpr std::size_t kLongestRun = 512;

/// A matrix for each of the 36 points, with a row for each tile or filter.
struct Planes {
  float* data;
  std::size_t rows;
  std::size_t channels;

  [[nodiscard]] std::size_t stride() const { return odd_lines(rows * channels); }
  [[nodiscard]] std::size_t size() const { return kPoints * stride(); }
  [[nodiscard]] float* plane(std::size_t point) const { return data + point * stride(); }

  template <class Float>
  [[nodiscard]] Square<Float> row(std::size_t index) const {
    Square<Float> square;
    for (int point = 0; point < kPoints; ++point) square[point] = plane(point) + index * channels;
    return square;
  }
};

/// Cuts a batch of outputs into tiles.
struct Tiling {
  Shape shape;

  [[nodiscard]] std::size_t across() const { return (shape.width + kTile - 1) / kTile; }
  [[nodiscard]] std::size_t in_sample() const { return (shape.height + kTile - 1) / kTile * across(); }

  /// The `side` x `side` pixels of `image` that start `margin` above and to the left of a tile. Those beyond its edge
  /// are `outside`.
  template <class Float>
  Square<Float> pixels(std::size_t tile, int side, int margin, Float* image, const Shape& of, Float* outside) const {
    const int top = static_cast<int>(tile % in_sample() / across()) * kTile - margin;
    const int left = static_cast<int>(tile % across()) * kTile - margin;
    Float* sample = image + tile / in_sample() * of.size();
    Square<Float> square;
    auto next = square.begin();
    for (int row = top; row < top + side; ++row) {
      for (int column = left; column < left + side; ++column) {
        const bool is_inside = row >= 0 && row < of.height && column >= 0 && column < of.width;
        *next++ = is_inside ? sample + static_cast<std::size_t>(row * of.width + column) * of.channels : outside;
      }
    }
    return square;
  }
};

/// A 3x3 convolution of stride 1 in a quarter of the multiplications. Each pass transforms a run of tiles, multiplies
/// 36 pairs of matrices over the channels, and transforms back, all while the run is in the cache.
class Winograd final : public Layer {
 public:
  explicit Winograd(const Site& site)
      : site_(site),
        in_(site.input_shape),
        out_(site.node.shape),
        pad_(site.node.window.pad_height),
        widest_(std::max(in_.channels, out_.channels)),
        run_(std::min(kLongestRun, site.batch * Tiling{out_}.in_sample())),
        zeros_(widest_),
        discarded_(site.threads * widest_),
        filters_(planes(out_.channels, in_)),
        inputs_(planes(run_, in_)),
        outputs_(planes(run_, out_)) {}

  void forward() override {
    transform_filters(false);
    convolve("NT", site_.input, in_, inputs_, pad_, site_.output, out_, outputs_);
  }

  void backward() override {
    sum_filter_gradient();
    if (site_.input_gradient == nullptr) return;
    // The input's gradient is a convolution too, with the filters turned round.
    transform_filters(true);
    convolve("NN", site_.output_gradient, out_, outputs_, kFilter - 1 - pad_, site_.input_gradient, in_, inputs_);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return (filters_.size() + inputs_.size() + outputs_.size()) * sizeof(float);
  }
  void use_scratch(std::byte* scratch) override {
    filters_.data = reinterpret_cast<float*>(scratch);
    inputs_.data = filters_.data + filters_.size();
    outputs_.data = inputs_.data + inputs_.size();
  }

 private:
  static Planes planes(std::size_t rows, const Shape& of) {
    return {nullptr, rows, static_cast<std::size_t>(of.channels)};
  }

  template <class Body>
  void for_each(std::size_t count, const Body& body) const {
    in_parts(site_.threads, count, [&](int part, Range items) {
      for (std::size_t i = items.offset; i < items.end(); ++i) body(i, part);
    });
  }

  template <class Body>
  void for_each_run(const Tiling& tiling, const Body& body) const {
    const Range tiles{0, site_.batch * tiling.in_sample()};
    const std::size_t runs = (tiles.count + run_ - 1) / run_;
    for (std::size_t run = 0; run < runs; ++run) body(tiles.part(run, runs));
  }

  template <class Float>
  Square<Float> taps(Float* filters, std::size_t filter, bool turned) const {
    constexpr int kTaps = kFilter * kFilter;
    Square<Float> square;
    for (int tap = 0; tap < kTaps; ++tap) {
      square[turned ? kTaps - 1 - tap : tap] = filters + (filter * kTaps + tap) * in_.channels;
    }
    return square;
  }

  void transform_filters(bool turned) const {
    for_each(filters_.rows, [&](std::size_t k, int /*part*/) {
      transform(Transform::filter, taps(site_.weight, k, turned), filters_.row<float>(k), in_.channels);
    });
  }

  void convolve(const char* form, const float* x, const Shape& in, const Planes& patches, int pad, float* y,
                const Shape& out, const Planes& products) {
    const Tiling tiling{out};
    for_each_run(tiling, [&](Range tiles) {
      for_each(tiles.count, [&](std::size_t i, int /*part*/) {
        transform(Transform::patch, tiling.pixels(tiles.offset + i, kPatch, pad, x, in, zeros_.data()),
                  patches.row<float>(i), in.channels);
      });
      for_each(kPoints, [&](std::size_t point, int /*part*/) {
        multiply(form, tiles.count, out.channels, in.channels, patches.plane(point), filters_.plane(point),
                 products.plane(point));
      });
      for_each(tiles.count, [&](std::size_t i, int part) {
        transform(Transform::tile, products.row<const float>(i),
                  tiling.pixels(tiles.offset + i, kTile, 0, y, out, &discarded_[part * widest_]), out.channels);
      });
    });
  }

  void sum_filter_gradient() const {
    const Tiling tiling{out_};
    const float* dy = site_.output_gradient;
    for_each_run(tiling, [&](Range tiles) {
      for_each(tiles.count, [&](std::size_t i, int /*part*/) {
        const std::size_t tile = tiles.offset + i;
        transform(Transform::patch, tiling.pixels(tile, kPatch, pad_, site_.input_in_backward, in_, zeros_.data()),
                  inputs_.row<float>(i), in_.channels);
        transform(Transform::tile_gradient, tiling.pixels(tile, kTile, 0, dy, out_, zeros_.data()),
                  outputs_.row<float>(i), out_.channels);
      });
      for_each(kPoints, [&](std::size_t point, int /*part*/) {
        multiply("TN", out_.channels, in_.channels, tiles.count, outputs_.plane(point), inputs_.plane(point),
                 filters_.plane(point), tiles.offset == 0 ? 0 : 1);
      });
    });
    for_each(filters_.rows, [&](std::size_t k, int /*part*/) {
      transform(Transform::filter_gradient, filters_.row<const float>(k), taps(site_.weight_gradient, k, false),
                in_.channels);
    });
  }

  Site site_;
  Shape in_;
  Shape out_;
  int pad_;
  std::size_t widest_;
  std::size_t run_;  ///< the most tiles that are transformed at once
  const std::vector<float> zeros_;
  std::vector<float> discarded_;  ///< a pixel for each thread
  Planes filters_;                ///< or their gradient
  Planes inputs_;
  Planes outputs_;
};

}  // namespace

bool suits_winograd(const Node& node, const Shape& input, int batch) {
  const Window& window = node.window;
  const bool is_possible = window.height == kFilter && window.width == kFilter && window.stride == 1 &&
                           window.pad_height == window.pad_width;
  // Transforms of tiles pay off over the channels, and those of filters over the tiles.
  return is_possible && std::min(input.channels, node.shape.channels) >= 32 &&
         std::min(node.shape.height, node.shape.width) >= kTile && batch * node.shape.pixels() >= 256;
}

std::size_t winograd_bytes(const Node& node, const Shape& input) {
  const std::size_t channels = input.channels;
  return kPoints * (channels * node.shape.channels + kLongestRun * (channels + node.shape.channels)) * sizeof(float);
}

std::unique_ptr<Layer> make_winograd(const Site& site) { return std::make_unique<Winograd>(site); }

}  // namespace lockstep::onednn
