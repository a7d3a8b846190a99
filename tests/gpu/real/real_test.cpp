// What only a real GPU can run in reasonable time.
#include <cstdlib>

#include "common/base/error.h"
#include "tests/backends/arms.h"
#include "tests/gpu/anywhere/gpu_replica.h"
#include "tests/support/paths.h"
#include "tests/worker/parity/parity.h"
#include "worker/loop/training_loop.h"
#include "worker/model/models.h"

namespace lockstep::test {

int fresh_gpus(std::uint64_t /*seed*/) {
  // Before CUDA starts. Loading a kernel lazily may wait for a running all-reduce, and meanwhile keep the thread of
  // another rank from launching its half.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*overwrite=*/0);
  try {
    return static_cast<int>(cuda::list_gpus().size());
  } catch (const InputError&) {
    return 0;
  }
}

TEST_CASE("two steps with three GPU workers match PyTorch's update", "[parity]") {
  NEEDS_GPUS(1);
  const ScratchFolder folder;
  const parity::Inputs inputs = parity::write_parity_inputs(folder.path());
  const Graph graph = build_model(parity::kModel, parity::kImageSize, parity::kClasses);
  const DataShape shape{parity::kImageSize, parity::kClasses};
  const ModelState initial = load_state(graph, inputs.weights);
  const std::vector<Bucket> buckets = plan_buckets(graph, 25 << 20);
  Arms arms;
  const Arm arm = arms["ps:segment=1MiB,window=4MiB"];
  run_ranks(parity::kWorkers, [&](Group& group) {
    const auto engine = make_engine("cudnn");
    const auto device = engine->open_device(group.rank());
    Arenas arenas{upload(*device, initial.weights), device->allocate<float>(initial.weights.size())};
    const Buffer<float> statistics = upload(*device, initial.statistics);
    Meter meter(group.size(), buckets.size());
    const UpdateRule rule{UpdateRule::Kind::sgd, parity::kLr, parity::kMomentum, parity::kWeightDecay};
    const ExchangeContext context{group,   {group.size()}, arm.settings, *device,     arenas,
                                  buckets, rule,           meter,        Seconds(120)};
    const auto exchange = arm.backend.create(context);
    const auto program = engine->bind(
        {graph, *device, parity::kBatch, 1, "fp32", arenas.weights.span(), arenas.gradients.span(), statistics.span()});
    const auto data = open_data(inputs.data, shape, 0);
    TrainingLoop loop(context, *exchange, *program, *data, shape, parity::kBatch);
    group.barrier(soon());
    for (Step step = 0; step < parity::kSteps; ++step) loop.run_step(step, [](const Bucket&, Stream&) {});
    if (group.rank() == 0) {
      save_state(graph, {download(*device->make_stream(), arenas.weights), initial.statistics}, folder / "trained");
    }
    group.barrier(soon());
  });
  const double error = parity::parity_error(inputs.weights, folder / "trained");
  WARN("the update differs from PyTorch's by " << 100 * error << "%");
  CHECK(error < parity::kTolerance);
}

TEST_CASE("on ResNet-50, timed plans give the same bits twice and the processor's loss") {
  NEEDS_GPUS(1);
  const Graph graph = build_model("resnet50", 224, 1000);
  Replica expected(graph, "onednn", initial_state(graph, 1), 4, 4);
  const float loss = expected.forward();
  for (const auto& [precision, tolerance] : {std::pair("fp32", 1e-3), {"tf32", 1e-2}, {"bf16", 1e-1}}) {
    CAPTURE(precision);
    const KernelPlans plans = make_engine("cudnn")->time_plans(graph, *cuda::open_gpu(0), 4, precision, soon());
    GpuReplica gpu(expected, {precision, true, plans});
    CHECK(gpu.forward_and_backward() == Approx(loss).epsilon(tolerance));
    const std::vector<float> first = gpu.read(gpu.gradients);
    CHECK(std::isfinite(length(first)));
    gpu.forward_and_backward();
    CHECK(same_bits(gpu.read(gpu.gradients), first));
  }
}

}  // namespace lockstep::test
