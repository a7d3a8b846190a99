#pragma once

#include "worker/engine/engine.h"

namespace lockstep {

/// The fast engine for processors: oneDNN's convolutions on NHWC activations, and our own fused kernels for the rest,
/// on Binding::threads OpenMP threads.
std::unique_ptr<Engine> make_onednn_engine();

}  // namespace lockstep
