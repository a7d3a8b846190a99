#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/text.h"
#include "worker/data/sources.h"
#include "worker/formats/safetensors.h"

namespace lockstep {
namespace {

/// `images` (F32, NCHW) and `labels` (I64), as they are and in order. Images stay in the file until their step.
class TensorData final : public DataSet {
 public:
  TensorData(InputFile file, const DataShape& shape)
      : reader_(std::move(file)), shape_(shape), images_(reader_.tensor("images")) {
    const InputFile& source = reader_.file();
    if (images_.dtype != "F32") source.refuse("tensor 'images' is " + in_quotes(images_.dtype) + ", not F32");
    const std::int64_t rows = images_.shape.empty() ? 0 : images_.shape.front();
    if (images_.shape != safetensors::Extents{rows, 3, shape.image_size, shape.image_size}) {
      source.refuse(fmt::format("tensor 'images' is {0}, but an image size of {1} needs [N, 3, {1}, {1}]",
                                safetensors::to_string(images_.shape), shape.image_size));
    }
    const safetensors::Tensor& labels = reader_.tensor("labels");
    if (labels.shape != safetensors::Extents{rows}) {
      source.refuse(fmt::format("tensor 'labels' is {}, not [{}]", safetensors::to_string(labels.shape), rows));
    }
    labels_ = reader_.integers(labels);
    require_labels(source, labels_, shape.classes);
  }

  [[nodiscard]] std::string describe() const override {
    return fmt::format("{}: {}, used as they are and in order; those after the last step are left out",
                       printable(reader_.file().path()), counted(labels_.size(), "image"));
  }

  void require_batches(std::size_t global_batch, std::size_t steps) const override {
    if (steps > labels_.size() / global_batch) {
      reader_.file().refuse(fmt::format("it has {}, too few for {} (warm-up included) at a global batch of {}",
                                        counted(labels_.size(), "image"), counted(steps, "step"), global_batch));
    }
  }

  [[nodiscard]] std::size_t memory_bytes() const override { return labels_.size() * sizeof(std::int64_t); }

  [[nodiscard]] std::size_t training_samples() const override { return labels_.size(); }

  void fill(const BatchPosition& position, std::span<float> images, std::span<std::int32_t> labels) const override {
    require_batches(position.global_batch(), position.step + std::size_t{1});
    for (int sample = 0; sample < position.batch; ++sample) {
      const std::size_t row = position.step * position.global_batch() + position.row(sample);
      read_image(row, images.subspan(sample * shape_.image_floats(), shape_.image_floats()));
      labels[sample] = static_cast<std::int32_t>(labels_[row]);
    }
  }

 private:
  /// Interleaves the three planes.
  void read_image(std::size_t row, std::span<float> image) const {
    const std::size_t pixels = image.size() / 3;
    std::array<float, 8192> block;
    for (std::size_t channel = 0; channel < 3; ++channel) {
      for (std::size_t first = 0; first < pixels; first += block.size()) {
        const std::span part(block.data(), std::min(block.size(), pixels - first));
        const std::size_t element = (3 * row + channel) * pixels + first;
        reader_.file().read(images_.offset + element * sizeof(float), std::as_writable_bytes(part));
        for (std::size_t i = 0; i < part.size(); ++i) image[3 * (first + i) + channel] = part[i];
      }
    }
  }

  safetensors::Reader reader_;
  DataShape shape_;
  safetensors::Tensor images_;
  std::vector<std::int64_t> labels_;
};

std::optional<int> count_tensor_classes(const std::string& source) {
  constexpr int kMostClasses = 1'000'000;
  const safetensors::Reader reader{InputFile(source)};
  const std::vector<std::int64_t> labels = reader.integers(reader.tensor("labels"));
  if (labels.empty()) reader.file().refuse("it holds no samples");
  require_labels(reader.file(), labels, kMostClasses);
  return static_cast<int>(std::ranges::max(labels)) + 1;
}

std::unique_ptr<DataSet> open_tensors(const DataRequest& request) {
  require_no_augmentation(request);
  return std::make_unique<TensorData>(InputFile(request.source), request.shape);
}

}  // namespace

constinit const DataFormat kTensorFormat{count_tensor_classes, open_tensors};

}  // namespace lockstep
