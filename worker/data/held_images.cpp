#include "worker/data/held_images.h"

#include <fmt/core.h>

#include <cmath>

#include "common/base/text.h"

namespace lockstep {

Image HeldImages::image(std::size_t index) const {
  const std::size_t bytes = pixels_.size() / size();
  const std::span values = std::span(pixels_).subspan(index * bytes, bytes);
  return {width_, height_, channels_, {values.begin(), values.end()}};
}

std::string HeldImages::summary() const {
  return fmt::format("{} of {}x{}", counted(size(), channels_ == 1 ? "grey image" : "colour image"), height_, width_);
}

PixelStatistics HeldImages::measure() const {
  PixelStatistics statistics;
  const double count = static_cast<double>(pixels_.size()) / channels_;
  for (int channel = 0; channel < channels_; ++channel) {
    std::uint64_t sum = 0;
    std::uint64_t squares = 0;
    for (std::size_t i = channel; i < pixels_.size(); i += channels_) {
      sum += pixels_[i];
      squares += std::uint64_t{pixels_[i]} * pixels_[i];
    }
    const double mean = static_cast<double>(sum) / count;
    const double variance = static_cast<double>(squares) / count - mean * mean;
    for (int colour = channel; colour < 3; colour += channels_) {  // grey stands for all three
      statistics.mean[colour] = static_cast<float>(mean);
      statistics.deviation[colour] = variance > 0 ? static_cast<float>(std::sqrt(variance)) : 1;
    }
  }
  return statistics;
}

std::unique_ptr<DataSet> make_held_data(const DataRequest& request, std::unique_ptr<HeldImages> training,
                                        std::unique_ptr<HeldImages> validation) {
  ImageCollection images{training->summary(), Framing::thumbnail, training->measure()};
  images.training = std::move(training);
  images.validation = std::move(validation);
  return make_image_data(request, std::move(images));
}

}  // namespace lockstep
