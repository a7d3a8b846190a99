#pragma once

#include "worker/engine/engine.h"

namespace lockstep {

/// The textbook formulas as plain loops: one thread, activations in double precision, and no memory reused. It shares
/// no arithmetic with the other engines, so that it can be their oracle.
std::unique_ptr<Engine> make_reference_engine();

}  // namespace lockstep
