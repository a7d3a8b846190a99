#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "common/base/text.h"
#include "worker/data/held_images.h"
#include "worker/formats/folder.h"
#include "worker/formats/idx.h"

namespace lockstep {
namespace {

constexpr std::size_t kMaxIdxSide = 4096;

/// The same for "train-images.idx3-ubyte" and "train-images-idx3-ubyte.gz".
std::string plain_name(const std::string& path) {
  std::string name = lower_case(std::filesystem::path(path).filename().string());
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  std::ranges::replace(name, '.', '-');
  return name;
}

/// Paths by plain name. An unpacked file wins over its gzipped twin.
using IdxNames = std::map<std::string, std::string>;

IdxNames files_in(const std::string& folder) {
  IdxNames files;
  for (const FolderEntry& entry : list_folder(folder)) {
    const std::string path = path_in(folder, entry.name);
    if (entry.kind == FolderEntry::Kind::file || !is_folder(path)) files.emplace(plain_name(path), path);
  }
  return files;
}

IdxNames files_beside(const std::string& path) {
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  return files_in(folder.empty() ? "." : folder.string());
}

bool replace_last(std::string& text, std::string_view from, std::string_view to) {
  const std::size_t at = text.rfind(from);
  if (at != std::string::npos) text.replace(at, from.size(), to);
  return at != std::string::npos;
}

std::vector<std::string> images_files_in(const std::string& folder) {
  std::vector<std::string> paths;
  for (const auto& [name, path] : files_in(folder)) {
    if (name.find("images") != std::string::npos && name.ends_with("ubyte")) paths.push_back(path);
  }
  return paths;
}

/// A file itself. In a folder, the one images file, or else the one training set.
std::string find_training_images(const std::string& source) {
  if (!is_folder(source)) return source;
  std::vector<std::string> paths = images_files_in(source);
  if (paths.size() > 1) {
    std::erase_if(paths, [](const std::string& path) { return plain_name(path).find("train") == std::string::npos; });
  }
  if (paths.size() != 1) refuse_path(source, "it has several IDX images files; name one of them");
  return paths.front();
}

std::optional<std::string> find_validation_images(const std::string& training_images) {
  const IdxNames files = files_beside(training_images);
  for (const char* word : {"val", "t10k", "test"}) {
    std::string name = plain_name(training_images);
    if (replace_last(name, "train", word) && files.contains(name)) return files.at(name);
  }
  return std::nullopt;
}

std::string find_labels(const std::string& images) {
  std::string name = plain_name(images);
  if (!replace_last(name, "images", "labels")) {
    refuse_path(images, "its labels are found by name, so its own must have 'images' where theirs has 'labels'");
  }
  replace_last(name, "idx3", "idx1");
  const IdxNames files = files_beside(images);
  if (!files.contains(name)) refuse_path(images, "there is no labels file " + in_quotes(name) + " beside it");
  return files.at(name);
}

std::unique_ptr<HeldImages> read_idx_pair(const std::string& path, int classes) {
  idx::Array images = idx::read(InputFile(path), 3);
  const std::size_t height = images.shape[1];
  const std::size_t width = images.shape[2];
  if (std::max(height, width) > kMaxIdxSide) {
    refuse_path(path, fmt::format("its images are larger than {0}x{0}", kMaxIdxSide));
  }
  const InputFile labels_file(find_labels(path));
  std::vector<std::uint8_t> labels = idx::read(labels_file, 1).values;
  if (labels.size() != images.shape[0]) {
    labels_file.refuse(
        fmt::format("it has {} for {}", counted(labels.size(), "label"), counted(images.shape[0], "image")));
  }
  require_labels(labels_file, labels, classes);
  return std::make_unique<HeldImages>(width, height, 1, std::move(images.values), std::move(labels));
}

std::optional<int> count_idx_classes(const std::string& source) {
  const auto highest_label = [](const std::string& images) -> int {
    return std::ranges::max(idx::read(InputFile(find_labels(images)), 1).values);
  };
  const std::string training = find_training_images(source);
  return 1 + std::max(highest_label(training), highest_label(find_validation_images(training).value_or(training)));
}

std::unique_ptr<DataSet> open_idx(const DataRequest& request) {
  const std::string path = find_training_images(request.source);
  auto training = read_idx_pair(path, request.shape.classes);
  const std::optional<std::string> validation = find_validation_images(path);
  return make_held_data(request, std::move(training),
                        validation ? read_idx_pair(*validation, request.shape.classes) : nullptr);
}

}  // namespace

bool has_idx_files(const std::string& folder) { return !images_files_in(folder).empty(); }

constinit const DataFormat kIdxFormat{count_idx_classes, open_idx};

}  // namespace lockstep
