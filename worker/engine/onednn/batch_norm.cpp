#include <algorithm>
#include <cmath>
#include <vector>

#include "worker/engine/onednn/kernels.h"
#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

/// Sums run in single precision over so many rows, and in double precision across such blocks.
constexpr std::size_t kBlockRows = 256;

/// Two sums for each channel, of one thread.
struct Sums {
  explicit Sums(std::size_t channels)
      : block(allocate_host(2 * channels * sizeof(float)).as<float>()),
        first(block.data()),
        second(first + channels),
        totals(channels) {}

  Buffer<float> block;
  float* first;
  float* second;
  std::vector<std::pair<double, double>> totals;
};

/// Batch norm, add and ReLU in two sweeps each way: one that sums over the batch, and one that writes.
class BatchNorm final : public Layer {
 public:
  explicit BatchNorm(const Site& site)
      : site_(site),
        rows_(site.batch * site.node.shape.pixels()),
        channels_(site.node.shape.channels),
        mean_(site.saved),
        inverse_deviation_(site.saved + channels_),
        scale_(allocate_host(channels_ * sizeof(float)).as<float>()),
        normalisation_{channels_, site.input, site.addend, site.node.relu, mean_, scale_.data(), site.bias} {
    sums_.reserve(site.threads);
    for (int thread = 0; thread < site.threads; ++thread) sums_.emplace_back(channels_);
  }

  void forward() override {
    // Within a block, values are measured from its first row, so a large mean cannot swamp a small variance.
    sum_over_rows([&](Range rows, Sums& sums) {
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
      const auto [sum, squares] = total(c);
      const double mean = sum / count;
      const double variance = std::max(squares / count - mean * mean, 0.0);
      mean_[c] = static_cast<float>(mean);
      inverse_deviation_[c] = static_cast<float>(1 / std::sqrt(variance + kBatchNormEpsilon));
      scale_[c] = site_.weight[c] * inverse_deviation_[c];
      track(site_.running_mean[c], mean);
      track(site_.running_variance[c], variance * count / (count - 1));
    }
    normalise_into(site_.output);
  }

  void recompute() override { normalise_into(site_.recomputed); }

  [[nodiscard]] bool adds_last_term() const override { return true; }

  void backward() override {
    const kernels::NormalisedGradient gradient{site_.output_gradient, site_.last_gradient_term, site_.output};
    sum_over_rows([&](Range rows, Sums& sums) {
      kernels::sum_gradients(normalisation_, gradient, rows, sums.first, sums.second);
      for (std::size_t c = 0; c < channels_; ++c) {
        sums.totals[c].first += sums.first[c];
        sums.totals[c].second += sums.second[c];
      }
    });
    float* slope = sums_.front().first;
    float* offset = sums_.front().second;
    for (std::size_t c = 0; c < channels_; ++c) {
      const auto [sum, products] = total(c);
      const double factor = -scale_[c] / static_cast<double>(rows_);
      site_.bias_gradient[c] = static_cast<float>(sum);
      site_.weight_gradient[c] = static_cast<float>(products * inverse_deviation_[c]);
      slope[c] = static_cast<float>(factor * products * inverse_deviation_[c] * inverse_deviation_[c]);
      offset[c] = static_cast<float>(factor * sum);
    }
    if (site_.input_gradient == nullptr) return;
    in_parts(site_.threads, rows_, [&](int /*part*/, Range rows) {
      kernels::input_gradient(normalisation_, site_.output_gradient, rows, slope, offset, site_.input_gradient);
    });
  }

 private:
  static void track(float& running, double latest) {
    running += static_cast<float>(kBatchNormMomentum * (latest - running));
  }

  template <class AddBlock>
  void sum_over_rows(const AddBlock& add_block) {
    in_parts(site_.threads, rows_, [&](int part, Range rows) {
      Sums& sums = sums_[part];
      std::ranges::fill(sums.totals, std::pair(0.0, 0.0));
      for (std::size_t row = rows.offset; row < rows.end(); row += kBlockRows) {
        std::ranges::fill(sums.block, 0.0F);
        add_block({row, std::min(kBlockRows, rows.end() - row)}, sums);
      }
    });
  }

  [[nodiscard]] std::pair<double, double> total(std::size_t channel) const {
    std::pair<double, double> total;
    for (const Sums& sums : sums_) {
      total.first += sums.totals[channel].first;
      total.second += sums.totals[channel].second;
    }
    return total;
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
  std::vector<Sums> sums_;
};

}  // namespace

std::unique_ptr<Layer> make_batch_norm(const Site& site) { return std::make_unique<BatchNorm>(site); }

}  // namespace lockstep::onednn
