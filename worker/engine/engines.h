#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/engine/engine.h"

namespace lockstep {

/// "onednn" is the fast one for processors; "reference" is plain loops, the oracle for the others. Throws an InputError
/// for an unknown name.
std::unique_ptr<Engine> make_engine(const std::string& name);

std::vector<std::string> engine_names();

}  // namespace lockstep
