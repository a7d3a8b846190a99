#include "worker/engine/host_engine.h"

#include <algorithm>
#include <stdexcept>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/device/host_device.h"

namespace lockstep {

// No task captures more than two words, which std::function holds without allocating.

void HostProgram::forward(const Batch& batch, Stream& stream) {
  const std::size_t samples = binding_.batch;
  if (batch.images.size() != samples * binding_.graph.image().size() || batch.labels.size() != samples) {
    throw std::logic_error("the batch does not have the size that the program was bound to");
  }
  const auto has_class = [&](std::int32_t label) { return label >= 0 && label < binding_.graph.classes(); };
  if (!std::ranges::all_of(batch.labels, has_class)) throw std::logic_error("a label has no class");

  stream.enqueue([this, labels = batch.labels.data()] { labels_ = labels; });
  stream.enqueue([this, images = batch.images.data()] {
    images_ = images;
    enter_thread();
    for (int node = 0; node <= binding_.graph.loss_node(); ++node) forward_node(node);
  });
  next_backward_ = binding_.graph.loss_node();
}

void HostProgram::backward_through(int node, Stream& stream) {
  const int from = next_backward_;
  const int to = std::max(node, 1);
  if (from < to) return;
  stream.enqueue([this, from, to] {
    enter_thread();
    for (int next = from; next >= to; --next) backward_node(next);
  });
  next_backward_ = to - 1;
}

std::unique_ptr<Device> HostEngine::open_device(int /*local_rank*/) { return make_host_device(); }

std::unique_ptr<Program> HostEngine::bind(const Binding& binding) {
  const Graph& graph = binding.graph;
  if (binding.batch < 1 || binding.threads < 1 || binding.weights.size() != graph.parameter_count() ||
      binding.gradients.size() != graph.parameter_count() || binding.statistics.size() != graph.statistics_count()) {
    throw std::logic_error("the binding does not fit its graph");
  }
  if (const auto known = precisions(); std::ranges::count(known, binding.precision) == 0) {
    throw InputError("this engine computes in " + join(known, " or ") + ", not " + in_quotes(binding.precision));
  }
  require_trainable(graph, binding.batch);
  return make_program(binding);
}

}  // namespace lockstep
