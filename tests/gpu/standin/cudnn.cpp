// cuDNN. Descriptors go to the real library, which plans for a described GPU where it would have used the handle's. On
// the way we note what they were given, which is all that running a plan needs.
#include <cudnn.h>
#include <dlfcn.h>

#include <bit>
#include <cstring>
#include <map>
#include <span>
#include <string>

#include "tests/gpu/standin/convolve.h"
#include "tests/gpu/standin/h100.h"
#include "tests/gpu/standin/machine.h"

struct cudnnContext {
  int gpu;
  cudaStream_t stream = nullptr;
};

namespace lockstep::standin {
namespace {

using Attribute = cudnnBackendAttributeName_t;

template <auto& kFunction>
auto* real(const char* name) {
  static auto* const function =
      reinterpret_cast<decltype(&kFunction)>(dlsym(dlopen(LOCKSTEP_CUDNN_LIBRARY, RTLD_NOW), name));
  return function;
}
#define REAL(function) lockstep::standin::real<function>(#function)

struct Notes {
  cudnnBackendDescriptorType_t type;
  std::map<Attribute, std::vector<std::int64_t>> values;
  std::map<Attribute, std::shared_ptr<Notes>> parts;

  [[nodiscard]] std::int64_t value(Attribute name, int index = 0) const { return values.at(name).at(index); }
  [[nodiscard]] const Notes& part(Attribute name) const { return *parts.at(name); }
};

std::shared_ptr<Notes>& notes_on(cudnnBackendDescriptor_t descriptor) {
  static std::mutex mutex;
  static std::map<cudnnBackendDescriptor_t, std::shared_ptr<Notes>> all;
  const std::lock_guard lock(mutex);
  return all[descriptor];
}

cudnnBackendDescriptor_t described_gpu() {
  static void* const gpu = [] {
    cudnnBackendDescriptor_t made = nullptr;
    REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &made);
    REAL(cudnnBackendSetAttribute)
    (made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, kH100.size(), kH100.data());
    REAL(cudnnBackendFinalize)(made);
    return made;
  }();
  return gpu;
}

struct Pass {
  ConvolutionCall::Role result;
  std::array<Attribute, 3> tensors;
  Attribute window;
};

Pass pass_of(cudnnBackendDescriptorType_t operation) {
  if (operation == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {ConvolutionCall::kY,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
            CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC};
  }
  if (operation == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {ConvolutionCall::kX,
            {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
            CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC};
  }
  return {ConvolutionCall::kW,
          {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
           CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
          CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC};
}

/// Without data if the pack lacks it, or has it at an address that is not aligned as was promised.
Tensor bound_tensor(const Notes& described, const Notes& pack) {
  Tensor tensor{.is_bf16 = described.value(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16};
  for (int axis = 0; axis < 4; ++axis) {
    tensor.dimensions[axis] = described.value(CUDNN_ATTR_TENSOR_DIMENSIONS, axis);
    tensor.strides[axis] = described.value(CUDNN_ATTR_TENSOR_STRIDES, axis);
  }
  for (int i = 0; i < 3; ++i) {
    const std::int64_t address = pack.value(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, i);
    if (pack.value(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, i) == described.value(CUDNN_ATTR_TENSOR_UNIQUE_ID) &&
        address % described.value(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT) == 0) {
      tensor.data = std::bit_cast<void*>(address);
    }
  }
  return tensor;
}

/// Nothing if it is one that convolve() does not do.
std::optional<ConvolutionCall> call_of(const Notes& plan, const Notes& pack) {
  const Notes& operation = plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
                               .part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
                               .part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Pass pass = pass_of(operation.type);
  const Notes& window = operation.part(pass.window);
  ConvolutionCall call{.result = pass.result};
  for (int role = 0; role < 3; ++role) call.tensors[role] = bound_tensor(operation.part(pass.tensors[role]), pack);
  for (int axis = 0; axis < 2; ++axis) {
    call.stride[axis] = window.value(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, axis);
    call.padding[axis] = window.value(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, axis);
    if (window.value(CUDNN_ATTR_CONVOLUTION_DILATIONS, axis) != 1) return std::nullopt;
  }
  const bool is_grouped = call.tensors[0].dimensions[1] != call.tensors[1].dimensions[1];
  if (is_grouped || window.value(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION) return std::nullopt;
  return call;
}

bool overlap(const Tensor& a, const Tensor& b) {
  const auto* first = static_cast<const char*>(a.data);
  const auto* second = static_cast<const char*>(b.data);
  return first < second + b.bytes() && second < first + a.bytes();
}

cudnnStatus_t execute(const cudnnContext& handle, const ConvolutionCall& convolution, void* workspace,
                      std::size_t workspace_bytes) {
  const Call call;
  const Tensor& result = convolution.tensors[convolution.result];
  for (const Tensor& tensor : convolution.tensors) {
    if (!call->memory.holds(handle.gpu, tensor.data, tensor.bytes())) return CUDNN_STATUS_BAD_PARAM_OUT_OF_BOUND;
    if (&tensor != &result && overlap(tensor, result)) return CUDNN_STATUS_BAD_PARAM;
  }
  if (workspace_bytes > 0 && !call->memory.holds(handle.gpu, workspace, workspace_bytes)) {
    return CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT;
  }
  const cudaError_t status = call->launch(handle.stream, [=] {
    constexpr std::size_t kSpoiledBytes = 1 << 16;
    if (workspace_bytes > 0) std::memset(workspace, 0xff, std::min(workspace_bytes, kSpoiledBytes));
    convolve(convolution);
  });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}

}  // namespace
}  // namespace lockstep::standin

using lockstep::standin::notes_on;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  // cuDNN loads and unloads this while it plans, which would leak each time.
  dlopen(("libnvrtc.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_LAZY | RTLD_NODELETE);
  *handle = new cudnnContext{lockstep::standin::this_thread().gpu};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return delete handle, CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return lockstep::standin::queue_of(stream).gpu == handle->gpu ? CUDNN_STATUS_SUCCESS
                                                                : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, cudnnBackendDescriptor_t* descriptor) {
  const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  notes_on(*descriptor) = std::make_shared<lockstep::standin::Notes>(type);
  const bool is_plan = type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR;
  if (!is_plan && type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) return status;
  cudnnBackendDescriptor_t gpu = lockstep::standin::described_gpu();
  return REAL(cudnnBackendSetAttribute)(
      *descriptor, is_plan ? CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP,
      CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, static_cast<void*>(&gpu));
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t count, const void* values) {
  if (type == CUDNN_TYPE_HANDLE) return CUDNN_STATUS_SUCCESS;
  lockstep::standin::Notes& notes = *notes_on(descriptor);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    notes.parts[name] = notes_on(*static_cast<const cudnnBackendDescriptor_t*>(values));
  } else if (type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR) {
    notes.values[name].resize(count);
    std::memcpy(notes.values[name].data(), values, count * sizeof(std::int64_t));
  } else if (type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_CONVOLUTION_MODE) {
    notes.values[name] = {*static_cast<const unsigned*>(values)};
  }
  return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, std::int64_t most, std::int64_t* count,
                                       void* values) {
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    for (void* result : std::span(static_cast<void**>(values), most)) notes_on(result) = notes_on(descriptor);
  }
  return REAL(cudnnBackendGetAttribute)(descriptor, name, type, most, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan, cudnnBackendDescriptor_t pack) {
  std::int64_t workspace_bytes = 0;
  std::int64_t count = 0;
  const cudnnStatus_t status = REAL(cudnnBackendGetAttribute)(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                              CUDNN_TYPE_INT64, 1, &count, &workspace_bytes);
  if (status != CUDNN_STATUS_SUCCESS) return status;
  const auto call = call_of(*notes_on(plan), *notes_on(pack));
  if (!call) return CUDNN_STATUS_NOT_SUPPORTED;
  void* workspace = std::bit_cast<void*>(notes_on(pack)->value(CUDNN_ATTR_VARIANT_PACK_WORKSPACE));
  return lockstep::standin::execute(*handle, *call, workspace, workspace_bytes);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
