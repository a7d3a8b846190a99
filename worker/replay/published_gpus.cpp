#include "worker/replay/published_gpus.h"

#include <array>
#include <cmath>

#include <fmt/core.h>

#include "worker/model/models.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

/// ResNet-50 training at 224x224, on one GPU.
struct PublishedSpeed {
  const char* name;
  const char* gpu;
  const char* precision;
  int batch;
  double images_per_s;
  const char* source;
};

constexpr const char* kTensorFlowBenchmarks = "TensorFlow's performance/benchmarks.md";

constexpr std::array kSpeeds{
    PublishedSpeed{"k80", "one of a K80's two GPUs", "fp32", 32, 49.0, kTensorFlowBenchmarks},
    PublishedSpeed{"p100", "a P100", "fp32", 32, 195, kTensorFlowBenchmarks},
    PublishedSpeed{"p100", "a P100", "fp32", 64, 219, kTensorFlowBenchmarks},
    PublishedSpeed{"v100", "a V100", "fp32", 32, 329, "PyTorch 1.4's benchmarks/distributed/ddp"},
    PublishedSpeed{"v100", "a V100", "fp32", 128, 417, "NVIDIA's DeepLearningExamples, MXNet 20.12"},
    PublishedSpeed{"a100", "an A100", "tf32", 512, 1055.78, "NVIDIA's DeepLearningExamples, MXNet 22.10"},
    PublishedSpeed{"h100", "an H100 SXM5", "fp32 as labelled (probably tf32)", 640, 1895,
                   "Lambda's deeplearning-benchmark, PyTorch; the batch is that of its earlier table"},
};

}  // namespace

std::vector<std::string> published_gpu_names() {
  std::vector<std::string> names;
  for (const PublishedSpeed& speed : kSpeeds) {
    if (names.empty() || names.back() != speed.name) names.emplace_back(speed.name);
  }
  return names;
}

std::optional<proto::Replay> replay_published_gpu(const std::string& name, const Graph& graph, std::uint32_t batch) {
  const PublishedSpeed& speed = *std::ranges::min_element(kSpeeds, {}, [&](const PublishedSpeed& other) {
    return std::pair(name != other.name, std::abs(std::log(1.0 * batch / other.batch)));
  });
  if (name != speed.name) return std::nullopt;

  const double work = forward_work(graph) / forward_work(build_model("resnet50", 224, 1000));
  proto::Replay replay;
  replay.set_estimated(work != 1);
  *replay.mutable_profile() = spread_over_layers(graph, speed.batch, Seconds(work * speed.batch / speed.images_per_s));
  replay.mutable_profile()->set_source(
      fmt::format("{}, published at {:g} images/s for ResNet-50 in {} at batch {} ({})", speed.gpu, speed.images_per_s,
                  speed.precision, speed.batch, speed.source));
  return replay;
}

}  // namespace lockstep
