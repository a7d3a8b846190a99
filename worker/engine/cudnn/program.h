#pragma once

#include "worker/engine/engine.h"

namespace lockstep::cudnn {

/// The binding has been checked.
std::unique_ptr<Program> make_program(const Binding& binding);

}  // namespace lockstep::cudnn
