#pragma once

#include "proto/experiment.pb.h"
#include "worker/engine/engine.h"

namespace lockstep {

/// Runs the experiment's steps on one device, and gives the median time at which each gradient was ready.
proto::Profile record_profile(Engine& engine, const Graph& graph, const proto::Experiment& experiment);

}  // namespace lockstep
