#include "worker/engine/onednn/filter_gradient.h"

#include <algorithm>

#include "common/device/host_math.h"
#include "worker/engine/onednn/kernels.h"

namespace lockstep::onednn {
namespace {

constexpr std::size_t kGatheredRows = 192;
constexpr std::size_t kMostCopiedFloats = 1 << 20;

int shares_of(const Site& site) {
  int shares = site.threads;
  while (shares > 1 && (site.threads % shares != 0 || shares * site.node.weight.count > kMostCopiedFloats)) --shares;
  return shares;
}

}  // namespace

FilterGradient::FilterGradient(const Site& site)
    : site_(site),
      window_size_(site.node.weight.count / site.node.shape.channels),
      shares_(shares_of(site)),
      stride_(odd_lines(window_size_ + site.node.shape.channels / (site.threads / shares_) + 1 + kernels::kOverread)) {}

std::size_t FilterGradient::scratch_bytes() const {
  return (site_.threads * kGatheredRows * stride_ + (shares_ - 1) * site_.node.weight.count) * sizeof(float);
}

void FilterGradient::compute(std::byte* scratch) const {
  const std::size_t count = site_.node.weight.count;
  const auto block = [&](int thread) { return reinterpret_cast<float*>(scratch) + thread * kGatheredRows * stride_; };
  const auto sums = [&](int share) {
    return std::span(share == 0 ? site_.weight_gradient : block(site_.threads) + (share - 1) * count, count);
  };
  in_parts(site_.threads, site_.threads, [&](int thread, Range /*itself*/) {
    const Range rows = Range{0, site_.rows()}.part(thread % shares_, shares_);
    const Range filters = Range{0, count / window_size_}.part(thread / shares_, site_.threads / shares_);
    sum_part(rows, filters, block(thread), sums(thread % shares_).data() + filters.offset * window_size_);
  });
  in_parts(site_.threads, count, [&](int /*thread*/, Range part) {
    for (int share = 1; share < shares_; ++share) host_math::add(part.of(sums(0)), part.of(sums(share)));
  });
}

void FilterGradient::sum_part(Range rows, Range filters, float* block, float* sums) const {
  std::fill_n(sums, filters.count * window_size_, 0.0F);
  for (std::size_t first = rows.offset; first < rows.end(); first += kGatheredRows) {
    const std::size_t depth = std::min(kGatheredRows, rows.end() - first);
    for (std::size_t i = 0; i < depth; ++i) {
      const float* dy = site_.output_gradient + (first + i) * site_.node.shape.channels;
      gather_window(first + i, block + i * stride_);
      std::copy_n(dy + filters.offset, filters.count, block + i * stride_ + window_size_);
    }
    kernels::add_outer_products({block + window_size_, filters.count, block, window_size_, depth, stride_}, sums);
  }
}

void FilterGradient::gather_window(std::size_t row, float* to) const {
  const Shape& in = site_.input_shape;
  const Shape& out = site_.node.shape;
  const Window& window = site_.node.window;
  const int top = static_cast<int>(row / out.width % out.height) * window.stride - window.pad_height;
  const int left = static_cast<int>(row % out.width) * window.stride - window.pad_width;
  const int begin = std::max(left, 0);
  const int end = std::min(left + window.width, in.width);
  if (top < 0 || top + window.height > in.height || end - begin < window.width) std::fill_n(to, window_size_, 0.0F);
  const float* sample = site_.input_in_backward + row / out.pixels() * in.size();
  const std::size_t channels = in.channels;
  for (int down = std::max(top, 0); down < std::min(top + window.height, in.height) && begin < end; ++down) {
    std::copy_n(sample + (down * in.width + begin) * channels, (end - begin) * channels,
                to + ((down - top) * window.width + begin - left) * channels);
  }
}

}  // namespace lockstep::onednn
