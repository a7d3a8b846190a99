#include "worker/engine/engines.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "worker/engine/onednn/onednn_engine.h"
#include "worker/engine/reference/reference_engine.h"

namespace lockstep {

std::unique_ptr<Engine> make_engine(const std::string& name) {
  if (name == "onednn") return make_onednn_engine();
  if (name == "reference") return make_reference_engine();
  throw InputError(unknown_name("engine", name, engine_names()));
}

std::vector<std::string> engine_names() { return {"onednn", "reference"}; }

}  // namespace lockstep
