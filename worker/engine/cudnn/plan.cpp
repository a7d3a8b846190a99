#include "worker/engine/cudnn/plan.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep::cudnn {
namespace {

enum TensorId : std::int64_t { kX = 'x', kW = 'w', kY = 'y' };

/// cuDNN always takes the dimensions as N, C, H, W; the strides say that channels are innermost.
Descriptor tensor(TensorId id, int count, const Shape& shape, cuda::Format format) {
  const std::int64_t channels = shape.channels;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           format == cuda::Format::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT)
      .set_integers(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, shape.height, shape.width})
      .set_integers(CUDNN_ATTR_TENSOR_STRIDES,
                    {channels * shape.width * shape.height, 1, channels * shape.width, channels})
      .set_integers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .set_integers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kOperandAlignment})
      .finalize("describe a tensor");
}

Descriptor sliding(const Window& window) {
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .set_integers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .set_integers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
      .set_integers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {window.stride, window.stride})
      .set_integers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {window.pad_height, window.pad_width})
      .set_integers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {window.pad_height, window.pad_width})
      .finalize("describe a convolution");
}

/// Each pass has its own names for the same things.
struct OperationNames {
  cudnnBackendDescriptorType_t type;
  Descriptor::Attribute x, w, y, window, alpha, beta;
};

constexpr std::array kOperationNames{
    OperationNames{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    OperationNames{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    OperationNames{
        CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA}};

Descriptor operation_graph(cudnnHandle_t handle, const Convolution& c) {
  const OperationNames& names = kOperationNames[static_cast<int>(c.pass)];
  const cuda::Format format = storage_format(c.precision);
  const Descriptor operation = Descriptor(names.type)
                                   .set_part(names.x, tensor(kX, c.batch, c.input, format))
                                   .set_part(names.w, tensor(kW, c.output.channels, c.filter(), format))
                                   .set_part(names.y, tensor(kY, c.batch, c.output, format))
                                   .set_part(names.window, sliding(c.window))
                                   .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                                   .set(names.beta, CUDNN_TYPE_FLOAT, 0.0F)
                                   .finalize("describe " + c.name());
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set_part(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .finalize("describe " + c.name());
}

std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set_part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  const std::size_t count = heuristic.count_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS);
  if (count == 0) return {};
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

bool is_acceptable(const Descriptor& engine, const std::string& precision) {
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return precision != "fp32";
    return note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS &&
           note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION;
  };
  constexpr std::size_t kMostNotes = 32;  // a newer library may know more than our header
  return std::ranges::all_of(engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                                        CUDNN_TYPE_NUMERICAL_NOTE, kMostNotes),
                             is_harmless);
}

std::string name_of(const Descriptor& engine, const Descriptor& configuration) {
  std::map<int, std::int64_t> knobs;
  for (const Descriptor& knob : configuration.parts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                                    CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    const auto type = knob.values<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1);
    knobs[type.at(0)] = knob.integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE);
  }
  std::string name = fmt::format("engine {}", engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const auto& [type, value] : knobs) name += fmt::format(" k{}={}", type, value);
  return name;
}

/// `wanted` is asked first, since finishing a plan may mean compiling it.
std::vector<Plan> search(cudnnHandle_t handle, const Convolution& convolution, std::size_t most,
                         const std::function<bool(const std::string&)>& wanted) {
  const Descriptor graph = operation_graph(handle, convolution);
  std::vector<Plan> plans;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : suggestions(graph, mode)) {
      const Descriptor engine =
          configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
      if (!is_acceptable(engine, convolution.precision)) continue;
      const std::string name = name_of(engine, configuration);
      if (!wanted(name)) continue;
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
          .set_part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
      if (!plan.try_finalize()) continue;
      const std::size_t workspace = plan.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      if (workspace <= convolution.workspace_limit()) plans.push_back({name, workspace, plan});
      if (plans.size() == most) return plans;
    }
  }
  return plans;
}

}  // namespace

std::vector<Plan> find_plans(cudnnHandle_t handle, const Convolution& convolution, std::size_t most) {
  std::set<std::string> seen;
  auto plans = search(handle, convolution, most, [&](const std::string& name) { return seen.insert(name).second; });
  if (plans.empty()) throw InputError("on this GPU, cuDNN has no deterministic plan for " + convolution.name());
  return plans;
}

Plan find_plan(cudnnHandle_t handle, const Convolution& convolution, const std::string& name) {
  const auto plans = search(handle, convolution, 1, [&](const std::string& offered) { return offered == name; });
  if (plans.empty()) {
    throw RunError(fmt::format("cuDNN does not offer '{}' for {}: was it chosen on another kind of GPU?", name,
                               convolution.name()));
  }
  return plans.front();
}

BoundPlan::BoundPlan(cudnnHandle_t handle, const Plan& plan, const Operands& operands, void* workspace)
    : handle_(handle), plan_(plan.descriptor) {
  const std::array addresses{operands.x, operands.w, operands.y};
  addresses_.set_integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kX, kW, kY})
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
           static_cast<const void*>(addresses.data()))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize("bind a plan to memory");
}

void BoundPlan::operator()(cudaStream_t stream) const {
  check(cudnnSetStream(handle_, stream), "use a stream");
  check(cudnnBackendExecute(handle_, plan_.get(), addresses_.get()), "run a convolution");
}

}  // namespace lockstep::cudnn
