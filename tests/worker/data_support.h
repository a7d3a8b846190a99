#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <vector>

#include "tests/support/paths.h"
#include "worker/data/data_set.h"

namespace lockstep::test {

inline constexpr DataShape kDataShape{4, 100};

/// Contents by relative path.
using Files = std::map<std::string, std::string>;

inline void write_files(const ScratchFolder& folder, const Files& files) {
  for (const auto& [name, contents] : files) {
    const std::filesystem::path path = folder / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
  }
}

struct Samples {
  std::vector<float> images;
  std::vector<std::int32_t> labels;
  bool operator==(const Samples&) const = default;
};

/// What all workers see at a step, in the order of their ranks.
inline Samples global_batch(const DataSet& data, Step step, int workers, int batch, DataShape shape = kDataShape) {
  const std::size_t floats = batch * shape.image_floats();
  Samples all{std::vector<float>(workers * floats), std::vector<std::int32_t>(workers * batch)};
  for (int rank = 0; rank < workers; ++rank) {
    data.fill({step, rank, workers, batch}, std::span(all.images).subspan(rank * floats, floats),
              std::span(all.labels).subspan(rank * batch, batch));
  }
  return all;
}

/// The real rows of all workers in an evaluation, step by step.
inline Samples whole_validation_set(const DataSet& data, int workers, int batch, DataShape shape = kDataShape) {
  Samples all;
  Samples one{std::vector<float>(batch * shape.image_floats()), std::vector<std::int32_t>(batch)};
  for (Step step = 0; step < data.validation_steps(workers * batch); ++step) {
    for (int rank = 0; rank < workers; ++rank) {
      const int rows = data.fill_validation({step, rank, workers, batch}, one.images, one.labels);
      all.images.insert(all.images.end(), one.images.data(), one.images.data() + rows * shape.image_floats());
      all.labels.insert(all.labels.end(), one.labels.data(), one.labels.data() + rows);
    }
  }
  return all;
}

}  // namespace lockstep::test
