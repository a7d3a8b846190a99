#include "worker/data/data_set.h"

#include <algorithm>
#include <stdexcept>

namespace lockstep {

int DataSet::fill_validation(const BatchPosition& position, std::span<float> images,
                             std::span<std::int32_t> labels) const {
  const std::size_t floats = images.size() / position.batch;
  const std::size_t first = position.step * position.global_batch() + position.row(0);
  int rows = 0;
  for (; rows < position.batch && first + rows < validation_samples(); ++rows) {
    labels[rows] = read_validation_sample(first + rows, images.subspan(rows * floats, floats));
  }
  std::ranges::fill(images.subspan(rows * floats), 0.0F);
  std::ranges::fill(labels.subspan(rows), 0);
  return rows;
}

std::int32_t DataSet::read_validation_sample(std::size_t /*index*/, std::span<float> /*image*/) const {
  throw std::logic_error("a data set that counts validation samples must read them");
}

}  // namespace lockstep
