#include "worker/engine/cudnn/tuner.h"

#include "common/base/error.h"
#include "common/device/cuda/cuda_stream.h"
#include "common/device/cuda/recording.h"
#include "worker/engine/cudnn/plan.h"

namespace lockstep::cudnn {
namespace {

constexpr std::size_t kCandidates = 10;  // as many as PyTorch's cudnn.benchmark tries
constexpr int kRunsInRound = 3;
constexpr int kRounds = 3;

class Tuner {
 public:
  Tuner(Device& device, Deadline deadline) : device_(device), deadline_(deadline) {
    std::ignore = cuda::native(*stream_);  // a handle belongs to the current GPU
    handle_ = create_handle();
  }

  std::string fastest_plan(const Convolution& convolution) {
    const std::vector<Plan> plans = find_plans(handle_.get(), convolution, kCandidates);
    const Operands operands{zeros(x_, convolution.x_bytes()), zeros(w_, convolution.w_bytes()),
                            zeros(y_, convolution.y_bytes())};
    void* workspace = zeros(workspace_, std::ranges::max(plans, {}, &Plan::workspace_bytes).workspace_bytes);
    std::pair<Seconds, std::string> best{Seconds::max(), ""};
    std::string refusal;
    for (const Plan& plan : plans) {
      try {
        best = std::min(best, {time(BoundPlan(handle_.get(), plan, operands, workspace)), plan.name});
      } catch (const RunError& error) {
        refusal = error.what();           // cuDNN finds some plans unfit only when they are launched
        stream_->synchronize(deadline_);  // but a fault on the GPU is the end
      }
    }
    if (best.second.empty()) throw RunError("no plan runs for " + convolution.name() + ": " + refusal);
    return best.second;
  }

 private:
  void* zeros(Buffer<float>& memory, std::size_t bytes) {
    if (memory.size_bytes() < bytes) {
      stream_->synchronize(deadline_);
      memory = {};  // before the larger one is needed
      memory = device_.allocate<float>(bytes / sizeof(float) + 1);
      stream_->zero(memory.span());
    }
    return memory.data();
  }

  /// As a CUDA graph: launched one by one, short kernels would all take as long as a launch.
  Seconds time(const BoundPlan& run) {
    cudaStream_t stream = cuda::native(*stream_);
    run(stream);  // loads the kernel
    const cuda::Recording round(stream, [&](cudaStream_t capturing) {
      for (int i = 0; i < kRunsInRound; ++i) run(capturing);
    });
    // On the GPU's clock alone: plans differ by less than the error of tying it to the host's.
    const cuda::OwnedEvent start = cuda::create_event(cudaEventDefault);
    const cuda::OwnedEvent end = cuda::create_event(cudaEventDefault);
    Seconds shortest = Seconds::max();
    for (int i = 0; i < kRounds; ++i) {
      cuda::check(cudaEventRecord(start.get(), stream), "record an event");
      round.replay(stream);
      cuda::check(cudaEventRecord(end.get(), stream), "record an event");
      stream_->synchronize(deadline_);
      shortest = std::min(shortest, cuda::time_between(start.get(), end.get()));
    }
    return shortest;
  }

  Device& device_;
  Deadline deadline_;
  Buffer<float> x_, w_, y_, workspace_;
  Handle handle_;
  std::unique_ptr<Stream> stream_ = device_.make_stream();
};

}  // namespace

KernelPlans time_plans(const Graph& graph, Device& device, int batch, const std::string& precision, Deadline deadline) {
  Tuner tuner(device, deadline);
  KernelPlans plans;
  for (const Convolution& convolution : distinct_convolutions(graph, batch, precision)) {
    plans[convolution.name()] = tuner.fastest_plan(convolution);
  }
  return plans;
}

}  // namespace lockstep::cudnn
