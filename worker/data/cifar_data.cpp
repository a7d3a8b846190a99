#include <algorithm>

#include "common/base/text.h"
#include "worker/data/held_images.h"
#include "worker/formats/cifar.h"
#include "worker/formats/folder.h"

namespace lockstep {
namespace {

/// A set is held in memory, so there is a limit.
constexpr std::size_t kMaxCifarBytes = 4 * kGiB;

struct CifarFiles {
  std::vector<std::string> training;
  std::vector<std::string> validation;
};

CifarFiles cifar_files_in(const std::string& folder, std::string_view extension) {
  CifarFiles files;
  for (const FolderEntry& entry : list_folder(folder)) {
    std::string name = lower_case(entry.name);
    if (!name.ends_with(extension)) continue;
    name.resize(name.size() - extension.size());
    const bool is_training =
        name == "train" || name.substr(0, name.find_last_not_of("0123456789") + 1) == "data_batch_";
    const bool is_validation = name == "test" || name == "test_batch";
    const std::string path = path_in(folder, entry.name);
    if ((is_training || is_validation) && !is_folder(path)) {
      (is_training ? files.training : files.validation).push_back(path);
    }
  }
  return files;
}

/// The Python version's files have the same names less ".bin". They are found too, so that the user can be told.
CifarFiles find_cifar_files(const std::string& source) {
  if (!is_folder(source)) return {{source}, {}};
  const CifarFiles files = cifar_files_in(source, ".bin");
  return files.training.empty() ? cifar_files_in(source, "") : files;
}

std::optional<int> count_cifar_classes(const std::string& source) {
  const InputFile first(find_cifar_files(source).training.at(0));
  cifar::refuse_pickle(first);
  const std::optional<int> classes = cifar::recognise(first);
  if (!classes) first.refuse("it is not CIFAR-10 or CIFAR-100 in its binary version");
  return classes;
}

std::unique_ptr<HeldImages> read_cifar_files(const std::vector<std::string>& paths, int classes) {
  if (paths.empty()) return nullptr;
  std::size_t bytes = 0;
  for (const std::string& path : paths) {
    bytes += InputFile(path).size();
    if (bytes > kMaxCifarBytes) refuse_path(path, "it takes the set past the limit of " + format_bytes(kMaxCifarBytes));
  }
  std::vector<std::uint8_t> labels;
  std::vector<std::uint8_t> pixels;
  pixels.reserve(bytes);
  for (const std::string& path : paths) cifar::read(InputFile(path), classes, labels, pixels);
  return std::make_unique<HeldImages>(cifar::kSide, cifar::kSide, 3, std::move(pixels), std::move(labels));
}

std::unique_ptr<DataSet> open_cifar(const DataRequest& request) {
  const int classes = *count_cifar_classes(request.source);
  require_classes(request, classes);
  const CifarFiles files = find_cifar_files(request.source);
  auto training = read_cifar_files(files.training, classes);
  return make_held_data(request, std::move(training), read_cifar_files(files.validation, classes));
}

}  // namespace

bool has_cifar_files(const std::string& folder) { return !find_cifar_files(folder).training.empty(); }

constinit const DataFormat kCifarFormat{count_cifar_classes, open_cifar, Augmentation::crop_and_flip};

}  // namespace lockstep
