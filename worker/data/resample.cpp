#include "worker/data/resample.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace lockstep {
namespace {

/// Each output pixel along an axis as a weighted sum of neighbouring source pixels. The weights form a triangle that is
/// as wide as two pixels of the coarser of the two grids.
class AxisFilter {
 public:
  struct Taps {
    int first = 0;  ///< source pixel
    std::span<const float> weights;
  };

  AxisFilter(const ViewAxis& axis, int size) : taps_(size) {
    const double step = static_cast<double>(axis.length) / axis.resized;
    const double radius = std::max(step, 1.0);
    const std::size_t most_taps = static_cast<std::size_t>(2 * radius) + 2;
    weights_.resize(size * most_taps);
    for (int i = std::max(0, -axis.shift); i < std::min(size, axis.resized - axis.shift); ++i) {
      const double centre = (i + axis.shift + 0.5) * step - 0.5;
      const int first = std::max(static_cast<int>(std::floor(centre - radius)) + 1, 0);
      const int end = std::min(static_cast<int>(std::ceil(centre + radius)), axis.length);
      const std::span weights = std::span(weights_).subspan(i * most_taps, end - first);
      float sum = 0;
      for (int at = first; at < end; ++at)
        sum += weights[at - first] = static_cast<float>(radius - std::abs(at - centre));
      for (float& weight : weights) weight /= sum;
      taps_[i] = {axis.start + first, weights};
      first_ = std::min(first_, axis.start + first);
      end_ = axis.start + end;
    }
    first_ = std::min(first_, end_);
  }
  AxisFilter(const AxisFilter&) = delete;
  AxisFilter& operator=(const AxisFilter&) = delete;

  /// Padding has no weights.
  [[nodiscard]] const std::vector<Taps>& taps() const { return taps_; }
  /// The source pixels that are used at all.
  [[nodiscard]] int first() const { return first_; }
  [[nodiscard]] int count() const { return end_ - first_; }

 private:
  std::vector<float> weights_;
  std::vector<Taps> taps_;
  int first_ = kMaxImageSide;
  int end_ = 0;
};

/// Blends the rows that `taps` names into `line`, for the columns that are used.
void blend_rows(const Image& image, const AxisFilter::Taps& taps, const AxisFilter& columns, std::vector<float>& line) {
  const std::size_t offset = static_cast<std::size_t>(columns.first()) * image.channels;
  const std::size_t count = static_cast<std::size_t>(columns.count()) * image.channels;
  float* sums = line.data() + offset;
  std::fill_n(sums, count, 0.0F);
  const std::uint8_t* row = image.values.data() + taps.first * image.row_bytes() + offset;
  for (std::size_t tap = 0; tap < taps.weights.size(); ++tap) {
    const float weight = taps.weights[tap];
    const std::uint8_t* values = row + tap * image.row_bytes();
#pragma omp simd
    for (std::size_t i = 0; i < count; ++i) sums[i] += weight * values[i];
  }
}

template <int kChannels>
std::array<float, 3> blend_columns(const std::vector<float>& line, const AxisFilter::Taps& taps) {
  constexpr int kNext = kChannels == 3 ? 1 : 0;  // grey stands for all three
  const float* pixel = &line[static_cast<std::size_t>(taps.first) * kChannels];
  std::array<float, 3> sum{};
  for (const float weight : taps.weights) {
    sum = {sum[0] + weight * pixel[0], sum[1] + weight * pixel[kNext], sum[2] + weight * pixel[2 * kNext]};
    pixel += kChannels;
  }
  return sum;
}

}  // namespace

void resample(const Image& image, const View& view, const PixelStatistics& statistics, int size, std::span<float> out) {
  const AxisFilter columns(view.x, size);
  const AxisFilter rows(view.y, size);
  const std::array mean = statistics.mean;
  const std::array scale{1 / statistics.deviation[0], 1 / statistics.deviation[1], 1 / statistics.deviation[2]};
  std::vector<float> line(image.row_bytes());
  float* pixel = out.data();
  for (const AxisFilter::Taps& row : rows.taps()) {
    blend_rows(image, row, columns, line);
    for (int x = 0; x < size; ++x, pixel += 3) {
      const AxisFilter::Taps& column = columns.taps()[view.flipped ? size - 1 - x : x];
      const auto [red, green, blue] =
          image.channels == 3 ? blend_columns<3>(line, column) : blend_columns<1>(line, column);
      pixel[0] = (red - mean[0]) * scale[0];
      pixel[1] = (green - mean[1]) * scale[1];
      pixel[2] = (blue - mean[2]) * scale[2];
    }
  }
}

}  // namespace lockstep
