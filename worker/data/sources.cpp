#include "worker/data/sources.h"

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

std::optional<int> count_classes(const std::string& source) { return format_of(source).count_classes(source); }

Augmentation usual_augmentation(const std::string& source) { return format_of(source).usual_augmentation; }

std::unique_ptr<DataSet> open_data(const std::string& source, const DataShape& shape, std::uint64_t seed,
                                   std::optional<Augmentation> augmentation) {
  const DataFormat& format = format_of(source);
  return format.open({source, shape, Random(seed).fork("data"), augmentation.value_or(format.usual_augmentation)});
}

}  // namespace lockstep
