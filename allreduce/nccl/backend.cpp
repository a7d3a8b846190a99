#include <cstdlib>
#include <set>

#include <fmt/core.h>

#include "allreduce/nccl/communicator.h"
#include "allreduce/schedules/schedules.h"
#include "common/base/error.h"
#include "common/device/cuda/cuda_device.h"
#include "common/device/cuda/cuda_stream.h"
#include "common/exchange/reducer.h"
#include "common/exchange/registry.h"

namespace lockstep::nccl {
namespace {

/// NCCL would refuse too, but only after connecting and with "invalid usage". Like NCCL, this believes NCCL_HOSTID.
void require_own_gpus(const ExchangeContext& context) {
  if (!cuda::is_gpu(context.device)) throw InputError("nccl needs its workers on GPUs: use --engine cudnn");
  const char* host = std::getenv("NCCL_HOSTID");
  const std::string own = context.device.name() + (host != nullptr ? host : "");
  const std::vector<std::string> all = context.group.all_gather(own, context.deadline());
  for (Rank rank = 0; rank < context.group.size(); ++rank) {
    if (rank == context.rank() || all[rank] != own) continue;
    throw InputError(fmt::format("nccl needs a GPU for each worker, but ranks {} and {} share {}",
                                 std::min(rank, context.rank()), std::max(rank, context.rank()),
                                 context.device.name()));
  }
}

class NcclReducer final : public Reducer {
 public:
  explicit NcclReducer(const ExchangeContext& context)
      : wire_(context.settings.wire()), workers_(context.group.size()) {
    require_own_gpus(context);
    std::set<std::size_t> counts{1};
    for (const Bucket& bucket : context.buckets) counts.insert(std::max<std::size_t>(bucket.range.count, 1));
    const auto scratch = context.device.allocate<float>(*counts.rbegin());
    if (wire_ != Wire::fp32) narrowed_ = context.device.allocate<std::uint16_t>(scratch.size());

    const auto stream = context.device.make_stream();
    stream->zero(scratch.span());  // which also makes the GPU current
    communicator_.emplace(context.group, context.deadline());
    try {
      warm_up(*stream, scratch, counts, context.deadline());
    } catch (...) {
      abort();  // or the stream would never drain
      throw;
    }
  }

  void sum(const View& view, Stream& stream, Deadline deadline) override {
    cudaStream_t native = cuda::native(stream);
    const std::span<float> values = view.values;
    if (wire_ == Wire::fp32) {
      communicator_->sum(native, wire_, values.data(), values.size(), deadline);
      return;
    }
    cuda::narrow(native, wire_, narrowed_.data(), values.data(), values.size(), 1.0F / workers_);
    communicator_->sum(native, wire_, narrowed_.data(), values.size(), deadline);
    cuda::widen(native, wire_, values.data(), narrowed_.data(), values.size());
  }

  void check_health() override { communicator_->is_ready(); }
  void abort() noexcept override { communicator_->abort(); }
  [[nodiscard]] bool works_on_device() const override { return true; }
  [[nodiscard]] bool averages() const override { return wire_ != Wire::fp32; }

 private:
  /// NCCL chooses an algorithm by size, and connects each when it is first used. That is set-up, not a step.
  void warm_up(Stream& stream, const Buffer<float>& scratch, const std::set<std::size_t>& counts, Deadline deadline) {
    for (const std::size_t count : counts) sum({scratch.span().first(count)}, stream, deadline);
    const auto done = [&] { return communicator_->is_ready() && cuda::is_done(cudaStreamQuery(cuda::native(stream))); };
    if (!cuda::poll_until(deadline, done)) throw PeerError("timed out waiting for NCCL's first all-reduce");
  }

  Wire wire_;
  int workers_;
  Buffer<std::uint16_t> narrowed_;
  std::optional<Communicator> communicator_;
};

std::string obstacle() {
  try {
    cuda::list_gpus();
    return {};
  } catch (const InputError& error) {
    return error.what();
  }
}

Backend backend() {
  Backend nccl = reducer_backend("nccl", "NCCL all-reduce; on a 16-bit wire it also adds in 16 bits",
                                 [](const ExchangeContext& context) { return std::make_unique<NcclReducer>(context); });
  nccl.obstacle = obstacle;
  // NCCL does not say what it sends. Its ring is what it uses for large buckets on most machines.
  nccl.model_as("ring", ring);
  nccl.narrows = true;
  nccl.needs_gpus = true;
  nccl.libraries = {{"NCCL", version()}};
  return nccl;
}

}  // namespace
}  // namespace lockstep::nccl

LOCKSTEP_PLUGIN(registry) { registry.add(lockstep::nccl::backend()); }
