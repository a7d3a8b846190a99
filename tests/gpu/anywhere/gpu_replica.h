#pragma once

#include <algorithm>

#include "tests/gpu/anywhere/gpus.h"
#include "tests/worker/odd_graphs.h"
#include "tests/worker/replica.h"

namespace lockstep::test {

struct GpuOptions {
  std::string precision = "fp32";
  bool cuda_graphs = true;
  KernelPlans plans;
  int gpu = 0;
};

/// The cuDNN engine with the weights and the input of a Replica.
struct GpuReplica {
  explicit GpuReplica(const Replica& model, const GpuOptions& options = {})
      : device(engine->open_device(options.gpu)),
        weights(upload(*device, model.state.weights)),
        gradients(device->allocate<float>(weights.size())),
        statistics(upload(*device, model.state.statistics)),
        images(device->allocate<float>(model.images.size(), MemoryKind::pinned)),
        labels(device->allocate<std::int32_t>(model.labels.size(), MemoryKind::pinned)),
        program(
            engine->bind({model.graph, *device, static_cast<int>(labels.size()), 1, options.precision, weights.span(),
                          gradients.span(), statistics.span(), options.plans, options.cuda_graphs})),
        stream(device->make_stream()) {
    std::ranges::copy(model.images, images.begin());
    std::ranges::copy(model.labels, labels.begin());
  }

  void forward() { program->forward({images.span(), labels.span(), false, noise_key}, *stream); }

  /// Returns the logits.
  std::vector<float> evaluate() {
    program->evaluate({images.span()}, *stream);
    stream->synchronize(soon());
    return {program->logits().begin(), program->logits().end()};
  }

  /// Returns the loss.
  float forward_and_backward() {
    forward();
    program->backward_through(0, *stream);
    stream->synchronize(soon());
    return program->loss();
  }

  std::vector<float> read(const Buffer<float>& memory) const { return download(*stream, memory); }

  std::unique_ptr<Engine> engine = make_engine("cudnn");
  std::unique_ptr<Device> device;
  Buffer<float> weights;
  Buffer<float> gradients;
  Buffer<float> statistics;
  Buffer<float> images;
  Buffer<std::int32_t> labels;
  std::uint64_t noise_key = 0;
  std::unique_ptr<Program> program;
  std::unique_ptr<Stream> stream;
};

/// Two steps and evaluations on different input: the first is launched one by one, and the second is replayed.
inline void check_gpu_against(Replica& expected, const GpuOptions& options, double tolerance) {
  GpuReplica actual(expected, options);
  for (int step = 0; step < 2; ++step) {
    CAPTURE(options.precision, step);
    CHECK(actual.forward_and_backward() == Approx(expected.forward_and_backward()).epsilon(tolerance / 4));
    const std::vector<float>& statistics = expected.state.statistics;
    CHECK(distance(actual.read(actual.statistics), statistics) <= tolerance / 4 * length(statistics));
    const std::vector<float> gradients = actual.read(actual.gradients);
    const double floor = 0.02 * length(expected.gradients);  // for gradients that are zero but for rounding
    for (const Parameter& parameter : expected.graph.parameters) {
      CAPTURE(parameter.name);
      const std::span gradient = parameter.range.of(expected.gradients);
      CHECK(distance(parameter.range.of(gradients), gradient) < tolerance * (length(gradient) + floor));
    }
    std::ranges::reverse(expected.images);
    std::ranges::reverse(actual.images.span());
    actual.noise_key = ++expected.noise_key;
    const std::vector<float> logits = expected.evaluate();
    CHECK(distance(actual.evaluate(), logits) < tolerance / 4 * length(logits));
  }
}

/// Every operation of a ResNet, at sizes that threads take in whole packs.
inline Graph little_resnet(int image_size, int channels, int classes) {
  GraphBuilder g("little", {image_size, image_size, 3});
  const int stem = g.batch_norm("bn1", g.convolution("conv1", kInput, channels, Window::centred(3)), {.relu = true});
  int x = g.max_pool("maxpool", stem, Window::centred(3, 2));
  for (const std::string block : {"a.", "b."}) {
    const int inner = g.batch_norm(block + "bn1", g.convolution(block + "conv1", x, 8, {}), {.relu = true});
    const int outer = g.convolution(block + "conv2", inner, channels, Window::centred(3));
    x = g.batch_norm(block + "bn2", outer, {.add = x, .relu = true});
  }
  return g.finish(g.linear("fc", g.global_average_pool("avgpool", x), classes));
}

/// The other models' operations, likewise.
inline Graph little_inception(int channels) {
  GraphBuilder g("little", {9, 9, 3});
  const int stem = g.convolution_relu("stem", kInput, channels, Window::centred(3));
  const int wide = g.convolution_relu("wide", stem, 8, {1, 3, 1, 0, 1});
  int x = g.concatenation("mixed", {wide, g.average_pool("pool", stem, Window::centred(3))});
  x = g.dropout("dropout", g.adaptive_average_pool("avgpool", x, 4), 0.5F);
  return g.finish(g.linear("fc2", g.linear_relu("fc1", x, 64), 5));
}

}  // namespace lockstep::test
