#include "worker/engine/engines.h"

#include <unistd.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/module/module.h"
#include "worker/engine/onednn/onednn_engine.h"
#include "worker/engine/reference/reference_engine.h"

namespace lockstep {
namespace {

std::unique_ptr<Engine> load_cudnn_engine() try {
  const std::string path = module_path("cudnn");
  if (access(path.c_str(), F_OK) != 0)
    throw InputError("this build lacks it: install CUDA, cuDNN and NCCL and rebuild");
  const auto* factory = static_cast<const EngineFactory*>(load_symbol(path, "lockstep_engine"));
  if (factory == nullptr) throw InputError(in_quotes(path) + " is not an engine");
  return (*factory)();
} catch (const InputError& error) {
  throw InputError(std::string("the cudnn engine cannot run: ") + error.what());
}

}  // namespace

std::unique_ptr<Engine> make_engine(const std::string& name) {
  if (name == "cudnn") return load_cudnn_engine();
  if (name == "onednn") return make_onednn_engine();
  if (name == "reference") return make_reference_engine();
  std::vector<std::string> known = engine_names();
  known.insert(known.begin(), {"auto", "cudnn"});
  throw InputError(unknown_name("engine", name, known));
}

std::vector<std::string> engine_names() { return {"onednn", "reference"}; }

std::vector<Gpu> usable_gpus() {
  try {
    return load_cudnn_engine()->gpus();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace lockstep
