#include <fmt/core.h>

#include <numbers>

#include "worker/data/sources.h"

namespace lockstep {
namespace {

/// One fixed batch: uniform noise with mean 0 and variance 1, and uniform labels.
class SyntheticData final : public DataSet {
 public:
  SyntheticData(const DataShape& shape, Random random) : shape_(shape), random_(random) {}

  [[nodiscard]] std::string describe() const override {
    return fmt::format("synthetic: one batch of {0}x{0} noise, used at every step", shape_.image_size);
  }
  void require_batches(std::size_t /*global_batch*/, std::size_t /*steps*/) const override {}
  [[nodiscard]] std::size_t memory_bytes() const override { return 0; }
  [[nodiscard]] bool repeats_one_batch() const override { return true; }

  void fill(const BatchPosition& position, std::span<float> images, std::span<std::int32_t> labels) const override {
    for (int sample = 0; sample < position.batch; ++sample) {
      const Random random = random_.fork(position.row(sample));
      const std::span image = images.subspan(sample * shape_.image_floats(), shape_.image_floats());
      for (std::size_t i = 0; i < image.size(); ++i)
        image[i] = std::numbers::sqrt3_v<float> * (2 * random.uniform(i) - 1);
      labels[sample] = static_cast<std::int32_t>(random.below(image.size(), shape_.classes));
    }
  }

 private:
  DataShape shape_;
  Random random_;
};

std::optional<int> count_synthetic_classes(const std::string& /*source*/) { return std::nullopt; }

std::unique_ptr<DataSet> open_synthetic(const DataRequest& request) {
  require_no_augmentation(request);
  return std::make_unique<SyntheticData>(request.shape, request.random);
}

}  // namespace

constinit const DataFormat kSyntheticFormat{count_synthetic_classes, open_synthetic};

}  // namespace lockstep
