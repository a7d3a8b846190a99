#pragma once

#include "worker/data/image_data.h"

namespace lockstep {

/// Images of one size, all in memory.
class HeldImages final : public LabelledImages {
 public:
  /// `pixels` has an image for each label.
  HeldImages(int width, int height, int channels, std::vector<std::uint8_t> pixels, std::vector<std::uint8_t> labels)
      : width_(width), height_(height), channels_(channels), pixels_(std::move(pixels)), labels_(std::move(labels)) {}

  [[nodiscard]] std::size_t size() const override { return labels_.size(); }
  [[nodiscard]] std::size_t memory_bytes() const override { return pixels_.size() + labels_.size(); }
  [[nodiscard]] std::int32_t label(std::size_t index) const override { return labels_[index]; }
  [[nodiscard]] Image image(std::size_t index) const override;

  /// "60000 grey images of 28x28".
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] PixelStatistics measure() const;

 private:
  int width_;
  int height_;
  int channels_;
  std::vector<std::uint8_t> pixels_;
  std::vector<std::uint8_t> labels_;
};

/// Thumbnails, normalised by the mean and standard deviation of each channel in `training`. `validation` may be null.
std::unique_ptr<DataSet> make_held_data(const DataRequest& request, std::unique_ptr<HeldImages> training,
                                        std::unique_ptr<HeldImages> validation);

}  // namespace lockstep
