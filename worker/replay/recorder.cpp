#include "worker/replay/recorder.h"

#include <map>

#include "common/device/transfer.h"
#include "worker/data/data_set.h"
#include "worker/engine/binding.h"
#include "worker/replay/profile.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

constexpr Seconds kLongestWait{3600};

struct Mark {
  std::unique_ptr<Event> event;
  std::vector<Seconds> times;
};

}  // namespace

proto::Profile record_profile(Engine& engine, const Graph& graph, const proto::Experiment& experiment) {
  const proto::Compute& compute = experiment.compute();
  const auto batch = static_cast<int>(experiment.work().batch());
  const auto device = engine.open_device(0);
  const auto stream = device->make_stream();
  const ModelState state = initial_state(graph, experiment.seed());
  const Buffer<float> weights = on_device(*device, state.weights, deadline_in(kLongestWait));
  const Buffer<float> statistics = on_device(*device, state.statistics, deadline_in(kLongestWait));
  const Buffer<float> gradients = device->allocate<float>(weights.size());
  Binding binding = binding_of(compute, graph, *device, batch, weights.span(), gradients.span(), statistics.span());
  binding.plans = engine.time_plans(graph, *device, batch, compute.precision(), deadline_in(kLongestWait));
  const auto program = engine.bind(binding);
  const auto images = device->allocate<float>(batch * graph.image().size(), MemoryKind::pinned);
  const auto labels = device->allocate<std::int32_t>(batch, MemoryKind::pinned);
  open_data("synthetic", {graph.image().height, graph.classes()}, experiment.seed())
      ->fill({.batch = batch}, images.span(), labels.span());

  const auto begun = device->make_event();
  std::map<int, Mark, std::greater<>> marks;  // by node, in backward order
  for (const Parameter& parameter : graph.parameters) marks[parameter.node].event = device->make_event();
  for (std::uint32_t step = 0; step < experiment.warmup() + experiment.steps(); ++step) {
    stream->record(*begun);
    program->forward({images.span(), labels.span(), step > 0}, *stream);
    for (const auto& [node, mark] : marks) {
      program->backward_through(node, *stream);
      stream->record(*mark.event);
    }
    const Deadline deadline = deadline_in(kLongestWait);
    stream->synchronize(deadline);
    if (step < experiment.warmup()) continue;
    for (auto& [node, mark] : marks) mark.times.emplace_back(mark.event->wait(deadline) - begun->wait(deadline));
  }

  std::vector<Seconds> ready(graph.nodes.size());
  for (auto& [node, mark] : marks) {
    std::ranges::sort(mark.times);
    ready[node] = (mark.times[mark.times.size() / 2] + mark.times[(mark.times.size() - 1) / 2]) / 2;
  }
  return make_profile(graph, batch, ready);
}

}  // namespace lockstep
