#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "common/exchange/bucket.h"

namespace lockstep {

/// What the model takes: square RGB images, and labels below `classes`.
struct DataShape {
  int image_size = 224;
  int classes = 1000;

  [[nodiscard]] std::size_t image_floats() const { return std::size_t{3} * image_size * image_size; }
};

/// One worker's share of a step's global batch.
struct BatchPosition {
  Step step = 0;
  int rank = 0;
  int workers = 1;
  int batch = 1;  ///< of one worker

  [[nodiscard]] std::size_t global_batch() const { return static_cast<std::size_t>(workers) * batch; }
  /// Where this worker's sample lies in the global batch.
  [[nodiscard]] std::size_t row(int sample) const { return static_cast<std::size_t>(rank) * batch + sample; }
};

/// Training input. A sample depends only on the seed, the step, the global batch and its row in that, so one worker at
/// batch 64 sees what four see at 16. Any number of threads may use one at once.
class DataSet {
 public:
  virtual ~DataSet() = default;

  /// One line: what the data is, and what becomes of samples that do not fill a global batch.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// Throws an InputError if there are too few samples for such a run. `steps` includes the warm-up.
  virtual void require_batches(std::size_t global_batch, std::size_t steps) const = 0;
  /// What each process that opens it holds.
  [[nodiscard]] virtual std::size_t memory_bytes() const = 0;
  /// Whether every step has the same batch, so that filling it once is enough.
  [[nodiscard]] virtual bool repeats_one_batch() const { return false; }

  /// Writes `position.batch` images, as NHWC, and their labels.
  virtual void fill(const BatchPosition& position, std::span<float> images, std::span<std::int32_t> labels) const = 0;
};

/// `source` is "synthetic" or a path, whose format is recognised by content. Everything is checked here, so that bad
/// input is an InputError before a run starts.
std::unique_ptr<DataSet> open_data(const std::string& source, const DataShape& shape, std::uint64_t seed);

}  // namespace lockstep
