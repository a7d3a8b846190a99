#include "worker/replay/profile.h"

#include <cmath>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace lockstep {
namespace {

constexpr int kMostGradients = 100'000;
constexpr double kMostElements = 1024.0 * kGiB / sizeof(float);
constexpr double kLongestStepMs = 3600e3;

double work_of(const Node& node) {
  return node.has_filters() ? static_cast<double>(node.shape.pixels() * node.weight.count) : 0;
}

}  // namespace

double forward_work(const Graph& graph) {
  double work = 0;
  for (const Node& node : graph.nodes) work += work_of(node);
  return work;
}

proto::Profile make_profile(const Graph& graph, int batch, const std::vector<Seconds>& ready) {
  proto::Profile profile;
  profile.set_format_version(kProfileFormatVersion);
  profile.set_model(graph.name);
  profile.set_batch(batch);
  for (const Parameter& parameter : graph.parameters) {
    proto::Profile::Gradient& gradient = *profile.add_gradients();
    gradient.set_name(parameter.name);
    gradient.set_elements(parameter.range.count);
    gradient.set_ready_ms(std::round(1e9 * ready[parameter.node].count()) / 1e6);
  }
  return profile;
}

proto::Profile spread_over_layers(const Graph& graph, int batch, Seconds step) {
  std::vector<Seconds> ready(graph.nodes.size());
  double work = forward_work(graph);
  for (int index = graph.loss_node(); index > 0; --index) {
    // Backward does forward's work twice, for the weights and for the input, unless that is the image.
    work += work_of(graph.nodes[index]) * (graph.nodes[index].inputs.front() == 0 ? 1 : 2);
    ready[index] = step * work;
  }
  for (Seconds& time : ready) time /= work;
  return make_profile(graph, batch, ready);
}

void require_replayable(const proto::Profile& profile) {
  if (profile.gradients().empty()) {
    throw InputError(R"(it lists no gradients, as in "gradients": [{"elements": 1000, "ready_ms": 250}])");
  }
  if (profile.gradients_size() > kMostGradients) {
    throw InputError(fmt::format("it lists more than {} gradients", kMostGradients));
  }
  if (profile.batch() == 0) throw InputError(R"(it needs the batch that its times are for, as in "batch": 32)");
  double elements = 0;
  double latest_ms = 0;
  for (int number = 1; const proto::Profile::Gradient& gradient : profile.gradients()) {
    const std::string name = gradient.name().empty() ? std::to_string(number) : in_quotes(gradient.name());
    if (std::isnan(gradient.ready_ms()) || gradient.ready_ms() <= 0 || gradient.ready_ms() > kLongestStepMs) {
      throw InputError(fmt::format("gradient {} needs a ready_ms above 0 and within an hour", name));
    }
    if (gradient.ready_ms() < latest_ms) {
      throw InputError(fmt::format("gradient {} is ready before the one above it; list them in backward order", name));
    }
    if (gradient.elements() == 0) throw InputError(fmt::format("gradient {} has no elements", name));
    latest_ms = gradient.ready_ms();
    elements += static_cast<double>(gradient.elements());
    ++number;
  }
  if (elements > kMostElements) throw InputError("its gradients come to more than 1024 GiB");
}

std::size_t total_elements(const proto::Profile& profile) {
  std::size_t elements = 0;
  for (const proto::Profile::Gradient& gradient : profile.gradients()) elements += gradient.elements();
  return elements;
}

Seconds compute_time(const proto::Profile& profile, std::uint32_t batch) {
  return Seconds(profile.gradients().rbegin()->ready_ms() / 1e3 * batch / profile.batch());
}

proto::Profile rescaled(proto::Profile profile, std::size_t elements, double slowdown) {
  const double factor = static_cast<double>(elements) / static_cast<double>(total_elements(profile));
  double full_end = 0;
  std::uint64_t end = 0;
  for (proto::Profile::Gradient& gradient : *profile.mutable_gradients()) {
    // The ends are rounded, not the lengths, so that errors do not add up.
    full_end += static_cast<double>(gradient.elements());
    gradient.set_elements(std::llround(full_end * factor) - end);
    gradient.set_ready_ms(gradient.ready_ms() * slowdown);
    end += gradient.elements();
  }
  return profile;
}

std::vector<Bucket> plan_buckets(const proto::Profile& profile, std::size_t bucket_bytes) {
  Graph tensors;
  for (int index = 0; const proto::Profile::Gradient& gradient : profile.gradients()) {
    tensors.parameters.push_back({.range = {tensors.parameter_count(), gradient.elements()}, .node = index++});
  }
  std::vector<Bucket> buckets = plan_buckets(tensors, bucket_bytes);
  buckets.back().ready_after_node = profile.gradients_size() - 1;
  return buckets;
}

}  // namespace lockstep
