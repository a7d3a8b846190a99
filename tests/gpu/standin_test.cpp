// That the stand-in catches what it is there to catch, and what only it can show.
#include "tests/gpu/standin/standin.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/base/error.h"
#include "common/device/cuda/cuda_stream.h"
#include "common/device/cuda/launch.h"
#include "tests/backends/arms.h"
#include "tests/gpu/anywhere/gpu_replica.h"

// cuDNN tries to start cuBLAS while it plans, and without a driver that fails and leaks.
extern "C" const char* __lsan_default_suppressions() { return "leak:cublasLtCreate"; }

namespace lockstep::test {

int fresh_gpus(std::uint64_t seed) {
  standin::reset({.seed = seed});
  return standin::Setup().gpus;
}

namespace {

/// Sends 1 to the GPU on one stream, doubles it on another and reads it back, with at most one mistake.
struct RoundTrip {
  enum Mistake { kNone, kNoEventWait, kNoSynchronize, kEarlyReuse, kOverrun };

  float run(Mistake mistake) {
    up[0] = 1;
    first->copy(value.data(), up.data(), sizeof(float));
    first->record(*sent);
    if (mistake == kEarlyReuse) up[0] = 5;
    if (mistake != kNoEventWait) second->wait(*sent);
    second->scale({value.data(), mistake == kOverrun ? 2U : 1U}, {value.data(), 2}, 2);
    second->copy(down.data(), value.data(), sizeof(float));
    if (mistake != kNoSynchronize) second->synchronize(soon());
    return down[0];
  }

  int gpus = fresh_gpus();
  std::unique_ptr<Device> gpu = cuda::open_gpu(1);
  Buffer<float> up = gpu->allocate<float>(1, MemoryKind::pinned);
  Buffer<float> down = gpu->allocate<float>(1, MemoryKind::pinned);
  Buffer<float> value = gpu->allocate<float>(1);
  std::unique_ptr<Event> sent = gpu->make_event();
  std::unique_ptr<Stream> first = gpu->make_stream();
  std::unique_ptr<Stream> second = gpu->make_stream();
};

bool crashes_reading(const volatile float* address) {
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(SIGSEGV, SIG_DFL);
    _exit(*address == 0 ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

/// Each thread wants what its neighbour writes, after a barrier or without one.
template <int kBarriers>
struct PassAlong {
  static constexpr int kPhases = kBarriers + 1;
  struct Shared {
    float values[cuda::kBlockThreads];
  };
  float* results;

  void operator()(int phase, cuda::Thread thread, Shared& shared) const {
    if (phase == 0) shared.values[thread.index] = 1;
    if (phase == kBarriers) results[thread.index] = shared.values[thread.index == 0 ? 0 : thread.index - 1];
  }
};

}  // namespace

TEST_CASE("the stand-in exposes planted mistakes of order") {
  CHECK(RoundTrip().run(RoundTrip::kNone) == 2);
  CHECK(std::isnan(RoundTrip().run(RoundTrip::kNoEventWait)));
  CHECK(std::isnan(RoundTrip().run(RoundTrip::kNoSynchronize)));
  CHECK(RoundTrip().run(RoundTrip::kEarlyReuse) == 10);
}

TEST_CASE("the stand-in exposes planted mistakes of memory") {
  CHECK_THROWS_SAYING(RoundTrip().run(RoundTrip::kOverrun), RunError, "illegal memory access");
  RoundTrip trip;
  trip.run(RoundTrip::kNone);
  CHECK(crashes_reading(trip.value.data()));
  CHECK_FALSE(crashes_reading(trip.down.data()));
  CHECK_THROWS_SAYING(cuda::open_gpu(0)->make_stream()->zero(trip.value.span()), RunError, "invalid argument");
}

TEST_CASE("the stand-in exposes a kernel's missing barrier") {
  fresh_gpus();
  const auto gpu = cuda::open_gpu(0);
  const Buffer<float> results = gpu->allocate<float>(cuda::kBlockThreads);
  const auto stream = gpu->make_stream();
  cuda::launch(cuda::native(*stream), 1, PassAlong<1>{results.data()});
  CHECK(std::ranges::count(download(*stream, results), 1) == cuda::kBlockThreads);
  cuda::launch(cuda::native(*stream), 1, PassAlong<0>{results.data()});
  CHECK(std::ranges::count(download(*stream, results), 1) < cuda::kBlockThreads);
}

TEST_CASE("a step neither allocates nor waits, and is one graph for forward and one for each stretch of backward") {
  const Graph graph = little_resnet(6, 8, 5);
  const Replica model(graph, "reference", varied_state(graph), 2);
  for (const bool cuda_graphs : {true, false}) {
    fresh_gpus();
    GpuReplica gpu(model, {.precision = "bf16", .cuda_graphs = cuda_graphs, .gpu = 2});
    for (int step = 0; step < 2; ++step) {
      fresh_gpus();
      gpu.forward();
      for (const int node : {9, 9, 4, 0}) gpu.program->backward_through(node, *gpu.stream);
      const standin::Counts counts = standin::counts();
      const bool is_replayed = cuda_graphs && step > 0;
      CHECK(counts.allocations == 0);
      CHECK(counts.queries == 0);
      CHECK(counts.graph_launches == (is_replayed ? 4 : 0));
      CHECK((counts.launches == 0) == is_replayed);
      gpu.stream->synchronize(soon());
    }
  }
}

TEST_CASE("notices use no host functions, reuse their events, and leave the GPU alone when none is due") {
  fresh_gpus();
  const auto gpu = cuda::open_gpu(1);
  const auto stream = gpu->make_stream();
  const int events_before = standin::counts().events;
  int delivered = 0;
  for (int round = 0; round < 20; ++round) {
    for (int i = 0; i < 3; ++i) stream->notify([&] { ++delivered; });
    stream->synchronize(soon());
  }
  const standin::Counts counts = standin::counts();
  CHECK(delivered == 60);
  CHECK(counts.host_functions == 0);
  CHECK(counts.events - events_before <= 3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(standin::counts().queries == counts.queries);
}

TEST_CASE("a fault in backward ends the step with CUDA's error on that rank, not with a time-out") {
  fresh_gpus();
  Arms arms;
  const Arm arm = arms[GENERATE("ps", "ring", "nccl", "none")];
  const Rank faulty = GENERATE(0, 1);
  CAPTURE(arm.name, faulty);
  const auto train = [&](Group& group) {
    const auto gpu = cuda::open_gpu(group.rank());
    const std::vector<Bucket> buckets = buckets_of({100});
    Arenas arenas{gpu->allocate<float>(100), gpu->allocate<float>(100)};
    Meter meter(2, 1);
    const auto ready = gpu->make_event();
    const auto exchange =
        arm.backend.create({group, {2}, arm.settings, *gpu, arenas, buckets, {}, meter, kTestTimeout});
    group.barrier(soon());
    if (group.rank() == faulty) {
      const auto compute = gpu->make_low_priority_stream();
      // Long enough for the exchange to queue all that it can, and to be asleep when the fault comes.
      compute->enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
      const std::span<float> too_long(arenas.gradients.data(), 101);
      compute->scale(too_long, too_long, 0);
      compute->record(*ready);
      exchange->submit(0, buckets[0], *ready);
      exchange->finish(0, deadline_in(kTestTimeout));
      compute->synchronize(soon());
    } else {
      exchange->submit(0, buckets[0], *ready);
    }
    group.barrier(soon());
  };
  CHECK_THROWS_SAYING(run_ranks(2, train), RunError, "illegal memory access");
}

TEST_CASE("an error inside NCCL ends the step long before its deadline") {
  fresh_gpus();
  const ExchangeCase given{.cluster = {2},
                           .bucket_lengths = {100},
                           .open_device = cuda::open_gpu,
                           .before_finish = [](Rank rank, Step step, Exchange&) {
                             if (rank == 0 && step == 1) standin::break_network();
                           }};
  CHECK_THROWS_SAYING(run_exchange(Arms()["nccl"], given), PeerError, "NCCL failed: remote process exited");
}

TEST_CASE("with no GPU, nccl and the engine say so") {
  fresh_gpus();
  CHECK(usable_gpus().size() == 4);
  standin::reset({.gpus = 0});
  CHECK(usable_gpus().empty());
  CHECK_THROWS_SAYING(Arms()["nccl"], InputError, "nccl cannot run: no GPU is visible");
  CHECK_THROWS_SAYING(make_engine("cudnn"), InputError, "the cudnn engine cannot run: no GPU is visible");
}

}  // namespace lockstep::test
