// The real cuDNN plans every convolution of every model, through the engine's own code.
#include <set>

#include "tests/support/catch.h"
#include "worker/engine/cudnn/plan.h"
#include "worker/model/models.h"

namespace lockstep::test {
namespace {

bool has_note(const cudnn::Plan& plan, cudnnBackendNumericalNote_t note) {
  const cudnn::Descriptor engine =
      plan.descriptor.parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 1)
          .at(0)
          .parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)
          .at(0);
  const auto notes =
      engine.values<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, 32);
  return std::ranges::count(notes, note) > 0;
}

/// Whether the first choice runs on tensor cores.
bool check_plans(cudnnHandle_t handle, const cudnn::Convolution& convolution) {
  CAPTURE(convolution.name());
  const std::vector<cudnn::Plan> plans = cudnn::find_plans(handle, convolution, 2);
  CHECK_FALSE(has_note(plans.front(), CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
  if (convolution.batch == 32) {
    CHECK(cudnn::find_plan(handle, convolution, plans.back().name).workspace_bytes == plans.back().workspace_bytes);
  }
  return has_note(plans.front(), CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
}

}  // namespace

TEST_CASE("the real cuDNN has a deterministic plan for every convolution, which its name finds again") {
  const cudnn::Handle handle = cudnn::create_handle();
  for (const std::string precision : {"fp32", "tf32", "bf16"}) {
    for (const int batch : {32, 256}) {
      std::set<std::string> checked;  // the models share many
      std::size_t on_tensor_cores = 0;
      for (const std::string& model : model_names()) {
        const Graph graph = build_model(model, default_image_size(model), 1000);
        for (const cudnn::Convolution& convolution : cudnn::distinct_convolutions(graph, batch, precision)) {
          if (checked.insert(convolution.name()).second && check_plans(handle.get(), convolution)) ++on_tensor_cores;
        }
      }
      CAPTURE(precision, batch, checked.size());
      if (precision == "fp32") CHECK(on_tensor_cores == 0);
      if (precision != "fp32") CHECK(on_tensor_cores > checked.size() * 9 / 10);
    }
  }
}

}  // namespace lockstep::test
