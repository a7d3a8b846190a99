#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>

#include "common/base/error.h"
#include "common/base/text.h"
#include "worker/data/shuffle.h"
#include "worker/data/sources.h"
#include "worker/formats/idx.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxSide = 4096;

/// The same for "train-images.idx3-ubyte" and "train-images-idx3-ubyte.gz".
std::string plain_name(const fs::path& path) {
  std::string name = lower_case(path.filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  std::ranges::replace(name, '.', '-');
  return name;
}

/// A folder's visible files by plain name. An unpacked file wins over its gzipped twin.
std::map<std::string, std::string> files_in(const fs::path& folder) {
  std::map<std::string, std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().filename().string().starts_with('.') || !entry->is_regular_file(ignored)) continue;
    std::string& path = files[plain_name(entry->path())];
    if (path.empty() || entry->path().string() < path) path = entry->path().string();
  }
  if (error) throw InputError("cannot list " + in_quotes(folder.string()) + ": " + error.message());
  return files;
}

bool replace_last(std::string& text, std::string_view from, std::string_view to) {
  const std::size_t at = text.rfind(from);
  if (at != std::string::npos) text.replace(at, from.size(), to);
  return at != std::string::npos;
}

std::string find_labels(const InputFile& images) {
  const fs::path path(images.path());
  std::string name = plain_name(path);
  if (!replace_last(name, "images", "labels")) {
    images.refuse("its labels are found by name, so its own must have 'images' where theirs has 'labels'");
  }
  replace_last(name, "idx3", "idx1");
  const auto files = files_in(path.has_parent_path() ? path.parent_path() : ".");
  if (!files.contains(name)) images.refuse("there is no labels file " + in_quotes(name) + " beside it");
  return files.at(name);
}

/// An output coordinate as a mix of two source coordinates.
struct Blend {
  std::size_t low;
  std::size_t high;
  float share_of_high;

  template <class Value>
  float of(const Value* values, std::size_t stride = 1) const {
    const float from = values[low * stride];
    return from + share_of_high * (values[high * stride] - from);
  }
};

std::vector<Blend> plan_resize(std::size_t from, std::size_t to) {
  std::vector<Blend> blends(to);
  const double ratio = static_cast<double>(from) / static_cast<double>(to);
  for (std::size_t i = 0; i < to; ++i) {
    const double centre = std::max((static_cast<double>(i) + 0.5) * ratio - 0.5, 0.0);
    const auto low = static_cast<std::size_t>(centre);
    blends[i] = {low, std::min(low + 1, from - 1), static_cast<float>(centre - std::floor(centre))};
  }
  return blends;
}

class IdxData final : public DataSet {
 public:
  IdxData(const InputFile& file, const DataShape& shape, Random random)
      : path_(file.path()), shape_(shape), random_(random), images_(idx::read(file, 3)) {
    if (std::max(height(), width()) > kMaxSide) {
      file.refuse(fmt::format("its images are larger than {0}x{0}", kMaxSide));
    }
    const InputFile labels(find_labels(file));
    labels_ = idx::read(labels, 1).values;
    if (labels_.size() != images_.shape[0]) {
      labels.refuse(
          fmt::format("it has {} for {}", counted(labels_.size(), "label"), counted(images_.shape[0], "image")));
    }
    require_labels(labels, labels_, shape.classes);
    rows_ = plan_resize(height(), shape.image_size);
    columns_ = plan_resize(width(), shape.image_size);
    measure_pixels();
  }

  [[nodiscard]] std::string describe() const override {
    return fmt::format(
        "{0}: {1} of {2}x{3}, resized to {4}x{4} and shuffled each epoch; a remainder smaller than the global batch "
        "is left out of that epoch",
        printable(path_), counted(labels_.size(), "grey image"), height(), width(), shape_.image_size);
  }

  void require_batches(std::size_t global_batch, std::size_t /*steps*/) const override {
    if (labels_.size() < global_batch) {
      throw InputError(fmt::format("cannot use '{}': it has {}, too few for a global batch of {}", printable(path_),
                                   counted(labels_.size(), "image"), global_batch));
    }
  }

  [[nodiscard]] std::size_t memory_bytes() const override { return images_.values.size() + labels_.size(); }

  void fill(const BatchPosition& position, std::span<float> images, std::span<std::int32_t> labels) const override {
    require_batches(position.global_batch(), 1);
    const std::size_t steps_an_epoch = labels_.size() / position.global_batch();
    const Random epoch = random_.fork(position.step / steps_an_epoch);
    const std::size_t first = position.step % steps_an_epoch * position.global_batch();
    for (int sample = 0; sample < position.batch; ++sample) {
      const std::size_t index = shuffled(epoch, first + position.row(sample), labels_.size());
      resize(&images_.values[index * height() * width()], &images[sample * shape_.image_floats()]);
      labels[sample] = labels_[index];
    }
  }

 private:
  [[nodiscard]] std::size_t height() const { return images_.shape[1]; }
  [[nodiscard]] std::size_t width() const { return images_.shape[2]; }

  void measure_pixels() {
    std::uint64_t sum = 0;
    std::uint64_t squares = 0;
    for (const std::uint64_t value : images_.values) {
      sum += value;
      squares += value * value;
    }
    const auto count = static_cast<double>(images_.values.size());
    const double mean = static_cast<double>(sum) / count;
    const double variance = static_cast<double>(squares) / count - mean * mean;
    mean_ = static_cast<float>(mean);
    inverse_deviation_ = variance > 0 ? static_cast<float>(1 / std::sqrt(variance)) : 1;
  }

  void resize(const std::uint8_t* grey, float* out) const {
    std::array<float, kMaxSide> line;
    for (const Blend& row : rows_) {
      for (std::size_t x = 0; x < width(); ++x) line[x] = (row.of(grey + x, width()) - mean_) * inverse_deviation_;
      for (const Blend& column : columns_) {
        out[0] = out[1] = out[2] = column.of(line.data());
        out += 3;
      }
    }
  }

  std::string path_;
  DataShape shape_;
  Random random_;
  idx::Array images_;
  std::vector<std::uint8_t> labels_;
  std::vector<Blend> rows_;
  std::vector<Blend> columns_;
  float mean_ = 0;
  float inverse_deviation_ = 1;
};

}  // namespace

std::string find_idx_images(const std::string& folder) {
  std::vector<std::string> all;
  std::vector<std::string> training;
  for (const auto& [name, path] : files_in(folder)) {
    if (name.find("images") == std::string::npos || !name.ends_with("ubyte")) continue;
    all.push_back(path);
    if (name.find("train") != std::string::npos) training.push_back(path);
  }
  if (training.size() == 1) return training.front();
  if (all.size() == 1) return all.front();
  throw InputError(fmt::format("cannot use '{}': {}", printable(folder),
                               all.empty() ? "it has no IDX images file, such as train-images-idx3-ubyte.gz"
                                           : "it has several IDX images files; name one of them"));
}

std::unique_ptr<DataSet> open_idx(const InputFile& images, const DataShape& shape, Random random) {
  return std::make_unique<IdxData>(images, shape, random);
}

}  // namespace lockstep
