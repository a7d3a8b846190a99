// NCCL. Ranks meet in shared memory, so they may be threads or processes.
#include <fcntl.h>
#include <nccl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "common/base/descriptor.h"
#include "common/device/host_math.h"
#include "common/wire/wire.h"
#include "tests/gpu/standin/machine.h"

namespace lockstep::standin {
namespace {

constexpr int kMostRanks = 8;
constexpr std::size_t kMostElements = 16 << 20;

/// A sparse file. A rank is never two all-reduces ahead of another, so two slots each are enough.
struct Meeting {
  std::atomic<int> joined;
  struct {
    std::atomic<std::uint64_t> posted;
    struct {
      std::size_t count;
      float values[kMostElements];
    } slots[2];
  } ranks[kMostRanks];
};

/// Queued kernels share it with the communicator.
struct Member {
  ~Member() { munmap(meeting, sizeof(Meeting)); }

  Meeting* meeting;
  std::string path;
  int rank;
  int size;
  int gpu;
  std::uint64_t issued = 0;
  bool is_aborted = false;
};

struct AllReduce {
  std::shared_ptr<Member> member;
  const bool* network_is_broken;
  std::uint64_t number;
  Wire wire;
  const void* from;
  void* to;
  std::size_t count;

  bool operator()() const {
    if (member->is_aborted) return true;  // and the values are left as they were
    if (*network_is_broken) return false;
    const std::span ranks(member->meeting->ranks, member->size);
    if (ranks[member->rank].posted == number) post();
    for (const auto& peer : ranks) {
      if (peer.posted <= number || peer.slots[number % 2].count != count) return false;  // unequal counts hang
    }
    std::vector<float> sum(count);
    std::vector<std::uint16_t> narrowed(wire == Wire::fp32 ? 0 : count);
    for (const auto& peer : ranks) {
      host_math::add(sum, {peer.slots[number % 2].values, count});
      if (wire == Wire::fp32) continue;
      narrow(wire, narrowed, sum);
      widen(wire, sum, narrowed);
    }
    std::memcpy(to, wire == Wire::fp32 ? static_cast<void*>(sum.data()) : narrowed.data(), count * element_bytes(wire));
    return true;
  }

  void post() const {
    auto& own = member->meeting->ranks[member->rank];
    auto& slot = own.slots[number % 2];
    slot.count = count;
    if (wire == Wire::fp32) {
      std::memcpy(slot.values, from, count * sizeof(float));
    } else {
      widen(wire, {slot.values, count}, {static_cast<const std::uint16_t*>(from), count});
    }
    ++own.posted;
  }
};

}  // namespace
}  // namespace lockstep::standin

using lockstep::standin::Call;

struct ncclComm {
  std::shared_ptr<lockstep::standin::Member> member;
  /// An all-reduce reaches its stream only after the caller has asked a few times.
  std::function<void()> launch;
  int polls_left = 0;
  bool is_blocking = false;

  [[nodiscard]] bool is_busy() const { return polls_left > 0 || member->meeting->joined < member->size; }
};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const std::string path = std::filesystem::temp_directory_path() / "lockstep-standin-XXXXXX";
  std::snprintf(id->internal, sizeof id->internal, "%s", path.c_str());
  const lockstep::Descriptor file(mkstemp(id->internal));
  return ftruncate(file.get(), sizeof(lockstep::standin::Meeting)) == 0 ? ncclSuccess : ncclSystemError;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  using lockstep::standin::Meeting;
  if (size > lockstep::standin::kMostRanks) return ncclInvalidUsage;
  const lockstep::Descriptor file(open(id.internal, O_RDWR | O_CLOEXEC));
  void* memory = mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) return ncclSystemError;
  auto* meeting = static_cast<Meeting*>(memory);
  if (++meeting->joined == size) unlink(id.internal);
  const int gpu = lockstep::standin::this_thread().gpu;
  *communicator = new ncclComm{std::make_shared<lockstep::standin::Member>(meeting, id.internal, rank, size, gpu)};
  (*communicator)->is_blocking = config->blocking != 0;
  if (config->blocking == 0) return ncclInProgress;
  while ((*communicator)->is_busy()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int size, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(communicator, size, id, rank, &config);
}

ncclResult_t ncclAllReduce(const void* from, void* to, std::size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
  using lockstep::Wire;
  const Call call;
  const auto& member = communicator->member;
  const Wire wire = type == ncclFloat32 ? Wire::fp32 : type == ncclFloat16 ? Wire::fp16 : Wire::bf16;
  const auto is_own = [&](const void* side) {
    return call->memory.holds(member->gpu, side, count * element_bytes(wire));
  };
  if (communicator->is_busy() || operation != ncclSum || count > lockstep::standin::kMostElements || !is_own(from) ||
      !is_own(to) || lockstep::standin::queue_of(stream).gpu != member->gpu) {
    return ncclInvalidArgument;
  }
  const lockstep::standin::AllReduce kernel{member, &call->network_is_broken, member->issued++, wire, from, to, count};
  communicator->launch = [=] { lockstep::standin::queue_of(stream).waiting.push_back({kernel}); };
  if (communicator->is_blocking) return communicator->launch(), ncclSuccess;
  communicator->polls_left = 3;
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  const Call call;
  const bool is_launching = communicator->polls_left > 0;
  if (is_launching && --communicator->polls_left == 0) communicator->launch();
  *state = communicator->is_busy() ? ncclInProgress : ncclSuccess;
  if (call->network_is_broken && !is_launching) *state = ncclRemoteError;  // once the kernel is under way
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  const Call call;
  communicator->member->is_aborted = true;
  if (communicator->is_busy()) unlink(communicator->member->path.c_str());
  delete communicator;
  return ncclSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
