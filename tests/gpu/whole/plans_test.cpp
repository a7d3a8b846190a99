// The real cuDNN plans every convolution of every model, through the engine's own code.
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

}  // namespace

TEST_CASE("the real cuDNN has a deterministic plan for every convolution, which its name finds again") {
  const cudnn::Handle handle = cudnn::create_handle();
  for (const std::string& model : model_names()) {
    for (const std::string precision : {"fp32", "tf32", "bf16"}) {
      for (const int batch : {32, 256}) {
        const auto convolutions = cudnn::distinct_convolutions(build_model(model, 224, 1000), batch, precision);
        std::size_t on_tensor_cores = 0;
        for (const cudnn::Convolution& convolution : convolutions) {
          CAPTURE(convolution.name());
          const std::vector<cudnn::Plan> plans = cudnn::find_plans(handle.get(), convolution, 2);
          CHECK_FALSE(has_note(plans.front(), CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC));
          on_tensor_cores += has_note(plans.front(), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) ? 1 : 0;
          if (batch > 32) continue;
          CHECK(cudnn::find_plan(handle.get(), convolution, plans.back().name).workspace_bytes ==
                plans.back().workspace_bytes);
        }
        CAPTURE(model, precision, batch, convolutions.size());
        if (precision == "fp32") CHECK(on_tensor_cores == 0);
        if (precision != "fp32") CHECK(on_tensor_cores > convolutions.size() * 9 / 10);
      }
    }
  }
}

}  // namespace lockstep::test
