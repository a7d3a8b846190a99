#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/engine/engine.h"

namespace lockstep {

/// "cudnn" is for GPUs; "onednn" is the fast one for processors; "reference" is plain loops, the oracle for the others.
/// Throws an InputError for an unknown name, or with the reason why the engine cannot run here.
std::unique_ptr<Engine> make_engine(const std::string& name);

/// Those that run on any machine.
std::vector<std::string> engine_names();

/// Those of the cudnn engine, and none if it cannot run.
std::vector<Gpu> usable_gpus();

/// What an engine's module exports as `lockstep_engine`.
using EngineFactory = std::unique_ptr<Engine> (*)();

}  // namespace lockstep
