#pragma once

#include <vector>

#include "common/base/random.h"
#include "worker/data/data_set.h"
#include "worker/formats/input_file.h"

// The formats among which open_data() chooses. docs/data.md describes each.
namespace lockstep {

struct DataRequest {
  std::string source;
  DataShape shape;
  Random random;
  Augmentation augmentation;
};

struct DataFormat {
  std::optional<int> (*count_classes)(const std::string& source);
  std::unique_ptr<DataSet> (*open)(const DataRequest& request);
  Augmentation usual_augmentation = Augmentation::none;
};

extern const DataFormat kSyntheticFormat;
extern const DataFormat kTensorFormat;
extern const DataFormat kIdxFormat;
extern const DataFormat kCifarFormat;
extern const DataFormat kImageFolderFormat;

/// Whether a folder has files that are named as that format's are.
bool has_idx_files(const std::string& folder);
bool has_cifar_files(const std::string& folder);

/// For a format whose samples are used as they are.
inline void require_no_augmentation(const DataRequest& request) {
  if (request.augmentation != Augmentation::none) {
    refuse_path(request.source, "its samples are used as they are, so it takes no crop or flip");
  }
}

/// Throws an InputError that names the first label that the model has no class for.
template <class Label>
void require_labels(const InputFile& file, const std::vector<Label>& labels, int classes) {
  for (std::size_t row = 0; row < labels.size(); ++row) {
    if (const std::int64_t label = labels[row]; label < 0 || label >= classes) {
      file.refuse("sample " + std::to_string(row) + " has label " + std::to_string(label) +
                  ", but the model's classes are 0 to " + std::to_string(classes - 1));
    }
  }
}

/// For a format that states its number of classes.
inline void require_classes(const DataRequest& request, std::size_t classes) {
  if (classes > static_cast<std::size_t>(request.shape.classes)) {
    refuse_path(request.source, "it has " + std::to_string(classes) + " classes, but the model has " +
                                    std::to_string(request.shape.classes));
  }
}

}  // namespace lockstep
