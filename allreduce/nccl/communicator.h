#pragma once

#include <nccl.h>

#include <mutex>

#include "common/device/cuda/vector_kernels.h"
#include "common/group/group.h"

namespace lockstep::nccl {

/// A non-blocking NCCL communicator: the only kind whose calls can have a deadline, or be aborted safely.
class Communicator {
 public:
  /// On every rank at the same time, each with its GPU current.
  Communicator(Group& group, Deadline deadline);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { abort(); }

  /// In place. Returns once the kernel is on the stream.
  void sum(cudaStream_t stream, cuda::Format format, void* values, std::size_t count, Deadline deadline);
  /// Whether the latest call has been carried out. Throws a PeerError if NCCL has failed, or after abort().
  bool is_ready();
  /// Makes queued kernels give up, and frees everything. From any thread.
  void abort() noexcept;

 private:
  void await(const char* what, Deadline deadline);
  void require_open() const;

  std::mutex mutex_;  ///< NCCL allows one thread at a time
  ncclComm_t communicator_ = nullptr;
};

/// "2.28.9".
std::string version();

}  // namespace lockstep::nccl
