#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/device/device.h"
#include "worker/data/data_set.h"

namespace lockstep {

enum class Split { training, validation };

/// Even on one core, one can decode while the other waits for the disk.
inline constexpr int kFewestInputThreads = 2;

struct LoaderOptions {
  Split split = Split::training;
  int rank = 0;
  int workers = 1;
  int batch = 1;  ///< of one worker
  int threads = kFewestInputThreads;
};

/// In pinned memory, and untouched until the next is taken.
struct LoadedBatch {
  std::span<const float> images;  ///< NHWC
  std::span<const std::int32_t> labels;
  int rows = 0;               ///< how many of the first rows are real: in training, all
  bool is_unchanged = false;  ///< since the last one that was taken
};

/// Prepares one worker's batches ahead of their steps. Its threads share each batch row by row, so their number changes
/// neither the memory nor the result, and they sleep when they are ahead. A repeated batch needs none.
class Loader {
 public:
  /// `data` must outlive it.
  Loader(const DataSet& data, const DataShape& shape, Device& device, const LoaderOptions& options);

  /// From one thread. Any step may come first or next, but only the next in order will have been prepared. Throws what
  /// filling this step threw, or a RunError at the deadline.
  LoadedBatch take(Step step, Deadline deadline);

  /// Of its buffers.
  static std::size_t memory_bytes(const DataSet& data, const DataShape& shape, int batch);

 private:
  struct Progress {
    int rows_done = 0;
    int real_rows = 0;
    std::exception_ptr error;  ///< of the first row that failed
    int failed_row = 0;
  };
  struct Slot {
    Buffer<float> images;
    Buffer<std::int32_t> labels;
    Progress progress;
  };

  void work(const std::stop_token& stop);
  /// Says whether the row is real.
  bool fill_row(Step step, int row);
  Slot& slot_of(Step step) { return slots_[step % slots_.size()]; }

  const DataSet& data_;
  std::size_t image_floats_;
  LoaderOptions options_;
  std::vector<Slot> slots_;

  std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::condition_variable progressed_;
  std::optional<Step> taken_;
  // Rows are counted on through the steps. Those from `next_row_` to `end_row_` have a slot and no thread yet.
  std::uint64_t next_row_ = 0;
  std::uint64_t end_row_ = 0;
  int busy_threads_ = 0;

  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace lockstep
