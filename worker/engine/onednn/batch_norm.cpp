#include <algorithm>
#include <cmath>
#include <vector>

#include "worker/engine/onednn/column_sums.h"
#include "worker/engine/onednn/kernels.h"

namespace lockstep::onednn {
namespace {

/// Batch norm, add and ReLU in two sweeps each way: one that sums over the batch, and one that writes.
class BatchNorm final : public Layer {
 public:
  explicit BatchNorm(const Site& site)
      : site_(site),
        rows_(site.rows()),
        channels_(site.node.shape.channels),
        mean_(site.saved),
        inverse_deviation_(site.saved + channels_),
        scale_(allocate_host(channels_ * sizeof(float)).as<float>()),
        normalisation_{channels_, site.input, site.addend, site.node.relu, mean_, scale_.data(), site.bias},
        sums_(site),
        slope_(channels_),
        offset_(channels_) {}

  void forward() override {
    // Within a block, values are measured from its first row, so a large mean cannot swamp a small variance.
    sums_.sum([&](Range rows, ColumnSums::Part& sums) {
      const float* pivot = site_.input + rows.offset * channels_;
      kernels::sum_moments(normalisation_, rows, pivot, sums.first, sums.second);
      for (std::size_t c = 0; c < channels_; ++c) {
        const double sum = sums.first[c] + static_cast<double>(rows.count) * pivot[c];
        sums.totals[c].first += sum;
        sums.totals[c].second += sums.second[c] + pivot[c] * (sum + sums.first[c]);
      }
    });
    const auto count = static_cast<double>(rows_);
    for (std::size_t c = 0; c < channels_; ++c) {
      const auto [sum, squares] = sums_.total(c);
      const double mean = sum / count;
      const double variance = std::max(squares / count - mean * mean, 0.0);
      use_moments(c, mean, variance);
      track(site_.running_mean[c], mean);
      track(site_.running_variance[c], variance * count / (count - 1));
    }
    normalise_into(site_.output);
  }

  void evaluate() override {
    for (std::size_t c = 0; c < channels_; ++c) use_moments(c, site_.running_mean[c], site_.running_variance[c]);
    normalise_into(site_.output);
  }

  void recompute() override { normalise_into(site_.recomputed); }

  [[nodiscard]] bool adds_last_term() const override { return true; }

  void backward() override {
    const kernels::NormalisedGradient gradient{site_.output_gradient, site_.last_gradient_term, site_.output};
    sums_.sum([&](Range rows, ColumnSums::Part& sums) {
      kernels::sum_gradients(normalisation_, gradient, rows, sums.first, sums.second);
      sums.carry();
    });
    for (std::size_t c = 0; c < channels_; ++c) {
      const auto [sum, products] = sums_.total(c);
      const double factor = -scale_[c] / static_cast<double>(rows_);
      site_.bias_gradient[c] = static_cast<float>(sum);
      site_.weight_gradient[c] = static_cast<float>(products * inverse_deviation_[c]);
      slope_[c] = static_cast<float>(factor * products * inverse_deviation_[c] * inverse_deviation_[c]);
      offset_[c] = static_cast<float>(factor * sum);
    }
    if (site_.input_gradient == nullptr) return;
    in_parts(site_.threads, rows_, [&](int /*part*/, Range rows) {
      kernels::input_gradient(normalisation_, site_.output_gradient, rows, slope_.data(), offset_.data(),
                              site_.input_gradient);
    });
  }

 private:
  static void track(float& running, double latest) {
    running += static_cast<float>(kBatchNormMomentum * (latest - running));
  }

  void use_moments(std::size_t channel, double mean, double variance) {
    mean_[channel] = static_cast<float>(mean);
    inverse_deviation_[channel] = static_cast<float>(1 / std::sqrt(variance + site_.node.epsilon));
    scale_[channel] = site_.weight[channel] * inverse_deviation_[channel];
  }

  void normalise_into(float* y) {
    in_parts(site_.threads, rows_, [&](int /*part*/, Range rows) { kernels::normalise(normalisation_, rows, y); });
  }

  Site site_;
  std::size_t rows_;
  std::size_t channels_;
  float* mean_;
  float* inverse_deviation_;
  Buffer<float> scale_;
  kernels::Normalisation normalisation_;
  ColumnSums sums_;
  std::vector<float> slope_;
  std::vector<float> offset_;
};

}  // namespace

std::unique_ptr<Layer> make_batch_norm(const Site& site) { return std::make_unique<BatchNorm>(site); }

}  // namespace lockstep::onednn
