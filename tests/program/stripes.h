#pragma once

#include "common/base/random.h"
#include "tests/worker/data_support.h"

namespace lockstep::test {

inline constexpr int kValidationSamples = 37;

/// IDX files of noisy 8x8 images in three classes, each with a bright stripe at a height of its own.
struct Stripes {
  explicit Stripes(char training_samples = 65) {
    write("train", training_samples);
    write("t10k", kValidationSamples);
  }

  void write(const std::string& name, char count) const {
    std::string images{0, 0, 8, 3, 0, 0, 0, count, 0, 0, 0, 8, 0, 0, 0, 8};
    std::string labels{0, 0, 8, 1, 0, 0, 0, count};
    for (int sample = 0; sample < count; ++sample) {
      labels += static_cast<char>(sample % 3);
      for (int pixel = 0; pixel < 64; ++pixel) {
        images += static_cast<char>(Random(count).below(images.size(), 100) + (pixel / 24 == sample % 3 ? 150 : 0));
      }
    }
    write_files(folder, {{name + "-images-idx3-ubyte", images}, {name + "-labels-idx1-ubyte", labels}});
  }

  [[nodiscard]] std::string options(const std::string& model = "lenet5") const {
    return " --engine onednn --threads 1 --verbose --out run --data " + folder.path() + " --model " + model + " ";
  }

  ScratchFolder folder;
};

}  // namespace lockstep::test
