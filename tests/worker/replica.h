#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "common/base/random.h"
#include "common/device/host_device.h"
#include "worker/engine/engines.h"
#include "worker/weights/state.h"

namespace lockstep::test {

/// A Program with all that it is bound to, and seeded input.
struct Replica {
  Replica(const Graph& model, const std::string& engine, ModelState initial, int batch, int threads = 1,
          std::unique_ptr<Device> on = make_host_device())
      : graph(model),
        state(std::move(initial)),
        gradients(graph.parameter_count(), NAN),
        images(batch * graph.image().size()),
        labels(batch),
        device(std::move(on)),
        program(make_engine(engine)->bind(
            {graph, *device, batch, threads, "fp32", state.weights, gradients, state.statistics})),
        stream(device->make_stream()) {
    for (std::size_t i = 0; i < images.size(); ++i) images[i] = Random(1).normal(i);
    for (int i = 0; i < batch; ++i) labels[i] = static_cast<std::int32_t>(Random(2).below(i, graph.classes()));
  }

  void synchronize() const { stream->synchronize(deadline_in(Seconds(120))); }

  /// Returns the loss.
  float forward() {
    program->forward({images, labels, false, noise_key}, *stream);
    synchronize();
    return program->loss();
  }

  float forward_and_backward() {
    program->forward({images, labels, false, noise_key}, *stream);
    program->backward_through(0, *stream);
    synchronize();
    return program->loss();
  }

  /// Returns the logits.
  std::vector<float> evaluate() {
    program->evaluate({images}, *stream);
    synchronize();
    return {program->logits().begin(), program->logits().end()};
  }

  const Graph& graph;
  ModelState state;
  std::vector<float> gradients;
  std::vector<float> images;
  std::vector<std::int32_t> labels;
  std::uint64_t noise_key = 0;
  std::unique_ptr<Device> device;
  std::unique_ptr<Program> program;
  std::unique_ptr<Stream> stream;
};

}  // namespace lockstep::test
