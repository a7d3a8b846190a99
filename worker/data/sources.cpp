#include "worker/data/sources.h"

#include <algorithm>

#include "common/base/text.h"
#include "worker/formats/cifar.h"
#include "worker/formats/folder.h"
#include "worker/formats/idx.h"
#include "worker/formats/safetensors.h"

namespace lockstep {
namespace {

bool is_archive(const InputFile& file) {
  constexpr std::size_t kEndOfTarMagic = 262;
  const std::string head = file.head(kEndOfTarMagic);
  return head.starts_with("\x1f\x8b") || head.ends_with("ustar");
}

/// Archives unpack into a folder of their own, and torchvision downloads to "MNIST/raw". One folder alone is never the
/// classes, so the data is inside it.
std::string unwrapped(std::string source) {
  constexpr int kMostWrappers = 4;
  for (int depth = 0; depth < kMostWrappers && source != "synthetic" && is_folder(source); ++depth) {
    if (has_idx_files(source) || has_cifar_files(source)) break;
    const std::vector<std::string> inside = folders_in(source);
    const bool has_raw = std::ranges::count(inside, "raw") > 0 && has_idx_files(path_in(source, "raw"));
    if (!has_raw && (inside.size() != 1 || lower_case(inside.front()).starts_with("train"))) break;
    const std::string inner = path_in(source, has_raw ? "raw" : inside.front());
    if (!has_idx_files(inner) && !has_cifar_files(inner) && folders_in(inner).empty()) break;
    source = inner;
  }
  return source;
}

const DataFormat& format_of(const std::string& source) {
  if (source == "synthetic") return kSyntheticFormat;
  if (is_folder(source)) {
    if (has_idx_files(source)) return kIdxFormat;
    return has_cifar_files(source) ? kCifarFormat : kImageFolderFormat;
  }
  const InputFile file(source);
  cifar::refuse_pickle(file);
  if (safetensors::recognise(file)) return kTensorFormat;
  if (idx::recognise(file)) return kIdxFormat;
  if (cifar::recognise(file)) return kCifarFormat;  // last, since it has no signature
  file.refuse(is_archive(file) ? "it is an archive; unpack it, and name the folder"
                               : "it is not IDX images, binary CIFAR, safetensors or a folder of images");
}

}  // namespace

std::optional<int> count_classes(const std::string& source) {
  const std::string found = unwrapped(source);
  return format_of(found).count_classes(found);
}

Augmentation usual_augmentation(const std::string& source) { return format_of(unwrapped(source)).usual_augmentation; }

std::unique_ptr<DataSet> open_data(const std::string& source, const DataShape& shape, std::uint64_t seed,
                                   std::optional<Augmentation> augmentation) {
  const std::string found = unwrapped(source);
  const DataFormat& format = format_of(found);
  return format.open({found, shape, Random(seed).fork("data"), augmentation.value_or(format.usual_augmentation)});
}

}  // namespace lockstep
