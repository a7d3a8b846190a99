#pragma once

#include <vector>

#include "common/base/random.h"
#include "worker/data/data_set.h"
#include "worker/formats/input_file.h"

// The kinds of DataSet among which open_data() chooses.
namespace lockstep {

/// One fixed batch: uniform noise with mean 0 and variance 1, and uniform labels.
std::unique_ptr<DataSet> open_synthetic(const DataShape& shape, Random random);

/// Grey IDX images, with their labels in the file beside them whose name has "labels" and "idx1" for "images" and
/// "idx3". They are held in memory, shuffled anew each epoch, normalised by the mean and standard deviation of all
/// their pixels, resized bilinearly (as by PyTorch's interpolate, without antialiasing), and copied to three channels.
std::unique_ptr<DataSet> open_idx(const InputFile& images, const DataShape& shape, Random random);

/// The one IDX images file in a folder, or else its one training set.
std::string find_idx_images(const std::string& folder);

/// A safetensors file with `images` (F32, NCHW) and `labels` (I64), used as it is and in order.
std::unique_ptr<DataSet> open_tensors(InputFile file, const DataShape& shape);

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

}  // namespace lockstep
