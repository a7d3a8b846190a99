#include "worker/data/loader.h"

#include <algorithm>
#include <utility>

#include "common/base/error.h"

namespace lockstep {
namespace {

/// One is in use. With two ahead, a batch of unusually large images does not make a step wait.
constexpr std::size_t kLoaderSlots = 3;

}  // namespace

Loader::Loader(const DataSet& data, const DataShape& shape, Device& device, const LoaderOptions& options)
    : data_(data), image_floats_(shape.image_floats()), options_(options) {
  const bool repeats = options.split == Split::training && data.repeats_one_batch();
  slots_.resize(repeats ? 1 : kLoaderSlots);
  for (Slot& slot : slots_) {
    slot.images = device.allocate<float>(options.batch * image_floats_, MemoryKind::pinned);
    slot.labels = device.allocate<std::int32_t>(options.batch, MemoryKind::pinned);
  }
  if (repeats) {
    data.fill({0, options.rank, options.workers, options.batch}, slots_[0].images.span(), slots_[0].labels.span());
    return;
  }
  for (int i = 0; i < std::max(options.threads, 1); ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

std::size_t Loader::memory_bytes(const DataSet& data, const DataShape& shape, int batch) {
  return (data.repeats_one_batch() ? 1 : kLoaderSlots) * batch *
         (shape.image_floats() * sizeof(float) + sizeof(std::int32_t));
}

LoadedBatch Loader::take(Step step, Deadline deadline) {
  Slot& slot = slot_of(step);
  if (threads_.empty()) {
    return {slot.images.span(), slot.labels.span(), options_.batch, std::exchange(taken_, step).has_value()};
  }

  std::unique_lock lock(mutex_);
  const auto await = [&](const auto& condition) {
    if (!progressed_.wait_until(lock, deadline, condition)) throw RunError("timed out waiting for input");
  };
  if (const std::optional<Step> last = std::exchange(taken_, std::nullopt); last && *last + 1 == step) {
    slot_of(*last).progress = {};
  } else {
    next_row_ = end_row_ = std::uint64_t{step} * options_.batch;
    await([&] { return busy_threads_ == 0; });
    for (Slot& stale : slots_) stale.progress = {};
  }
  end_row_ = (step + slots_.size()) * options_.batch;
  has_room_.notify_all();

  await([&] { return slot.progress.rows_done == options_.batch; });
  if (slot.progress.error) std::rethrow_exception(slot.progress.error);
  taken_ = step;
  return {slot.images.span(), slot.labels.span(), slot.progress.real_rows};
}

void Loader::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_room_.wait(lock, stop, [&] { return next_row_ < end_row_; }) && !stop.stop_requested()) {
    const auto step = static_cast<Step>(next_row_ / options_.batch);
    const auto row = static_cast<int>(next_row_++ % options_.batch);
    ++busy_threads_;
    lock.unlock();

    // An error waits for its step, which may lie past the end of the run.
    bool is_real = false;
    std::exception_ptr error;
    try {
      is_real = fill_row(step, row);
    } catch (...) {
      error = std::current_exception();
    }

    lock.lock();
    --busy_threads_;
    Progress& progress = slot_of(step).progress;
    if (is_real) ++progress.real_rows;
    if (error && (!progress.error || row < progress.failed_row)) {
      progress.error = error;
      progress.failed_row = row;
    }
    if (++progress.rows_done == options_.batch || next_row_ == end_row_) progressed_.notify_one();
  }
}

bool Loader::fill_row(Step step, int row) {
  // A sample depends on its row in the global batch alone, so each may be filled as if it had a worker to itself.
  const BatchPosition position{step, options_.rank * options_.batch + row, options_.workers * options_.batch, 1};
  const std::span image = slot_of(step).images.span().subspan(row * image_floats_, image_floats_);
  const std::span label = slot_of(step).labels.span().subspan(row, 1);
  if (options_.split == Split::validation) return data_.fill_validation(position, image, label) == 1;
  data_.fill(position, image, label);
  return true;
}

}  // namespace lockstep
