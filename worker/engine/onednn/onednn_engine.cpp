#include "worker/engine/onednn/onednn_engine.h"

#include <fmt/core.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>

#include "common/base/units.h"
#include "common/device/host_math.h"
#include "worker/engine/host_engine.h"
#include "worker/engine/memory_plan.h"
#include "worker/engine/onednn/layer.h"
#include "worker/engine/onednn/winograd.h"

namespace lockstep::onednn {
namespace {

constexpr std::size_t kPageBytes = 4 * kKiB;

/// Null for an empty range.
template <class Arena>
float* address(const Arena& arena, Range range) {
  return range.count > 0 ? arena.data() + range.offset : nullptr;
}

class OneDnnProgram final : public HostProgram {
 public:
  explicit OneDnnProgram(const Binding& binding)
      : HostProgram(binding),
        plan_(plan_memory(binding.graph, binding.batch)),
        pool_(allocate_touched(plan_.pool_size * sizeof(float)).as<float>()),
        layers_(binding.graph.nodes.size()) {
    enter_thread();  // oneDNN plans for the number of threads that it finds
    std::size_t scratch_bytes = 0;
    for (int node = 1; node <= binding.graph.loss_node(); ++node) {
      layers_[node] = make_layer(node);
      scratch_bytes = std::max(scratch_bytes, layers_[node]->scratch_bytes());
    }
    scratch_ = allocate_touched(scratch_bytes);
    for (int node = 1; node <= binding.graph.loss_node(); ++node) layers_[node]->use_scratch(scratch_.data());
  }

 private:
  void enter_thread() override { omp_set_num_threads(binding_.threads); }

  void forward_node(int node) override { node > 0 ? layers_[node]->forward() : take_images(); }
  void evaluate_node(int node) override { node > 0 ? layers_[node]->evaluate() : take_images(); }

  void take_images() {
    const std::span images = plan_.nodes.front().value.of(pool_);
    in_parts(binding_.threads, images.size(), [&](int /*part*/, Range part) {
      std::copy_n(images_ + part.offset, part.count, part.of(images).begin());
    });
  }

  void backward_node(int node) override {
    const std::vector<Range>& terms = plan_.nodes[node].gradient_terms;
    const std::size_t to_sum = terms.size() - (layers_[node]->adds_last_term() ? 1 : 0);
    for (std::size_t term = 1; term < to_sum; ++term) {
      in_parts(binding_.threads, terms.front().count, [&](int /*part*/, Range part) {
        host_math::add(part.of(terms.front().of(pool_)), part.of(terms[term].of(pool_)));
      });
    }
    const int source = binding_.graph.nodes[node].inputs.front();
    if (plan_.nodes[source].is_recomputed()) layers_[source]->recompute();
    layers_[node]->backward();
  }

  /// Takes the page faults now, and not in a timed step.
  [[nodiscard]] Bytes allocate_touched(std::size_t bytes) const {
    Bytes memory = binding_.device.allocate_bytes(bytes, MemoryKind::device);
    in_parts(binding_.threads, bytes, [&](int /*part*/, Range part) {
      for (std::size_t i = part.offset; i < part.end(); i += kPageBytes) memory[i] = std::byte{0xff};
    });
    return memory;
  }

  [[nodiscard]] Site site_of(int index) const {
    const Node& node = binding_.graph.nodes[index];
    const NodeMemory& own = plan_.nodes[index];
    const NodeMemory& source = plan_.nodes[node.inputs.front()];
    const std::vector<Range>& terms = own.gradient_terms;
    return {
        .node = node,
        .input_shape = binding_.graph.input_shape(node),
        .batch = binding_.batch,
        .threads = binding_.threads,
        .input = address(pool_, source.value),
        .input_in_backward = address(pool_, source.is_recomputed() ? source.recomputed : source.value),
        .addend = node.inputs.size() > 1 ? address(pool_, plan_.nodes[node.inputs[1]].value) : nullptr,
        .output = address(pool_, own.value),
        .recomputed = address(pool_, own.recomputed),
        .saved = address(pool_, own.saved),
        .output_gradient = terms.empty() ? nullptr : address(pool_, terms.front()),
        .last_gradient_term = terms.size() > 1 ? address(pool_, terms.back()) : nullptr,
        .input_gradient = address(pool_, own.input_gradients.front()),
        .weight = address(binding_.weights, node.weight),
        .bias = address(binding_.weights, node.bias),
        .weight_gradient = address(binding_.gradients, node.weight),
        .bias_gradient = address(binding_.gradients, node.bias),
        .running_mean = address(binding_.statistics, node.running_mean()),
        .running_variance = address(binding_.statistics, node.running_variance()),
    };
  }

  [[nodiscard]] std::vector<Branch> branches_of(int index) const {
    std::vector<Branch> branches;
    for (const int input : binding_.graph.nodes[index].inputs) {
      branches.push_back({static_cast<std::size_t>(binding_.graph.nodes[input].shape.channels),
                          address(pool_, plan_.nodes[input].value),
                          address(pool_, plan_.nodes[index].input_gradients[branches.size()])});
    }
    return branches;
  }

  std::unique_ptr<Layer> make_layer(int index) {
    const Site site = site_of(index);
    switch (site.node.operation) {
      case Operation::convolution:
        return with_bias(site, suits_winograd(site.node, site.input_shape, site.batch) ? make_winograd(site)
                                                                                       : make_convolution(site));
      case Operation::linear:
        return with_bias(site, make_linear(site));
      case Operation::batch_norm:
        return make_batch_norm(site);
      case Operation::max_pool:
        return make_max_pool(site);
      case Operation::average_pool:
      case Operation::adaptive_average_pool:
        return make_average_pool(site);
      case Operation::concatenation:
        return make_concatenation(site, branches_of(index));
      case Operation::dropout:
        return make_dropout(site, noise_key_);
      case Operation::loss:
        return make_loss(site, {labels_, loss_, logits_});
      case Operation::input:
        break;
    }
    return nullptr;
  }

  MemoryPlan plan_;
  Buffer<float> pool_;
  Bytes scratch_;
  std::vector<std::unique_ptr<Layer>> layers_;  // none for the input
};

class OneDnnEngine final : public HostEngine {
 public:
  [[nodiscard]] std::size_t memory_bytes(const Graph& graph, int batch) const override {
    // The scratch area is known only once oneDNN has chosen its kernels: reordered filters, and partial sums of them.
    constexpr std::size_t kFilterCopies = 3;
    constexpr std::size_t kGeneratedCode = 32 * kMiB;
    std::size_t scratch = 0;
    for (const Node& node : graph.nodes) {
      if (node.operation != Operation::convolution) continue;
      const Shape& input = graph.input_shape(node);
      scratch =
          std::max(scratch, suits_winograd(node, input, batch) ? winograd_bytes(node, input)
                                                               : kFilterCopies * node.weight.count * sizeof(float));
    }
    return plan_memory(graph, batch).pool_size * sizeof(float) + scratch + kGeneratedCode;
  }

  [[nodiscard]] std::map<std::string, std::string> library_versions() const override {
    const dnnl_version_t& version = *dnnl_version();
    return {{"oneDNN", fmt::format("{}.{}.{}", version.major, version.minor, version.patch)}};
  }

 private:
  std::unique_ptr<Program> make_program(const Binding& binding) override {
    return std::make_unique<OneDnnProgram>(binding);
  }
};

}  // namespace
}  // namespace lockstep::onednn

std::unique_ptr<lockstep::Engine> lockstep::make_onednn_engine() { return std::make_unique<onednn::OneDnnEngine>(); }
