#include <algorithm>
#include <limits>

#include "worker/engine/averaging.h"
#include "worker/engine/onednn/kernels.h"
#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

/// Remembers which tap won, so that backward needs neither the input nor the output.
class MaxPool final : public Layer {
 public:
  explicit MaxPool(const Site& site) : site_(site), channels_(site.node.shape.channels) {}

  void forward() override {
    in_parts(site_.threads, site_.batch * site_.node.shape.pixels(), [&](int /*part*/, Range pixels) {
      for (std::size_t pixel = pixels.offset; pixel < pixels.end(); ++pixel) {
        float* best = site_.output + pixel * channels_;
        std::fill_n(best, channels_, -std::numeric_limits<float>::infinity());
        for_each_tap(pixel, [&](std::size_t from, float tap) {
          kernels::keep_larger(site_.input + from, tap, channels_, best, site_.saved + pixel * channels_);
        });
      }
    });
  }

  // Windows overlap, so threads divide the samples and not the pixels.
  void backward() override {
    if (site_.input_gradient == nullptr) return;
    const std::size_t pixels = site_.node.shape.pixels();
    in_parts(site_.threads, site_.batch, [&](int /*part*/, Range samples) {
      for (std::size_t sample = samples.offset; sample < samples.end(); ++sample) {
        std::fill_n(site_.input_gradient + sample * site_.input_shape.size(), site_.input_shape.size(), 0.0F);
        for (std::size_t pixel = sample * pixels; pixel < (sample + 1) * pixels; ++pixel) {
          for_each_tap(pixel, [&](std::size_t from, float tap) {
            kernels::add_to_winner(site_.output_gradient + pixel * channels_, site_.saved + pixel * channels_, tap,
                                   channels_, site_.input_gradient + from);
          });
        }
      }
    });
  }

 private:
  /// Calls `visit(offset in the input, tap)` for the part of a window that is inside the image.
  template <class Visit>
  void for_each_tap(std::size_t pixel, const Visit& visit) const {
    const Shape& in = site_.input_shape;
    const Shape& out = site_.node.shape;
    const Window& window = site_.node.window;
    const std::size_t sample = pixel / out.pixels();
    const int top = static_cast<int>(pixel / out.width % out.height) * window.stride - window.pad_height;
    const int left = static_cast<int>(pixel % out.width) * window.stride - window.pad_width;
    float tap = 0;
    for (int row = std::max(top, 0); row < std::min(top + window.height, in.height); ++row) {
      for (int column = std::max(left, 0); column < std::min(left + window.width, in.width); ++column) {
        visit(((sample * in.height + row) * in.width + column) * channels_, tap++);
      }
    }
  }

  Site site_;
  std::size_t channels_;
};

class AveragePool final : public Layer {
 public:
  explicit AveragePool(const Site& site) : site_(site), channels_(site.input_shape.channels) {}

  void forward() override { gather(Averaging::Pass::forward, site_.input, site_.output, site_.node.shape); }

  void backward() override {
    if (site_.input_gradient == nullptr) return;
    gather(Averaging::Pass::backward, site_.output_gradient, site_.input_gradient, site_.input_shape);
  }

 private:
  void gather(Averaging::Pass pass, const float* from, float* to, const Shape& written) const {
    const Averaging averaging(site_.node, site_.input_shape, pass);
    in_parts(site_.threads, site_.batch * written.pixels(), [&](int /*part*/, Range pixels) {
      for (std::size_t pixel = pixels.offset; pixel < pixels.end(); ++pixel) {
        float* sum = to + pixel * channels_;
        std::fill_n(sum, channels_, 0.0F);
        averaging.for_each_term(pixel, [&](std::size_t term, float weight) {
          kernels::add_weighted(from + term * channels_, weight, channels_, sum);
        });
      }
    });
  }

  Site site_;
  std::size_t channels_;
};

}  // namespace

std::unique_ptr<Layer> make_max_pool(const Site& site) { return std::make_unique<MaxPool>(site); }
std::unique_ptr<Layer> make_average_pool(const Site& site) { return std::make_unique<AveragePool>(site); }

}  // namespace lockstep::onednn
