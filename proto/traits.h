#pragma once

#include "proto/experiment.pb.h"

/// What follows from an experiment's fields, so that whoever plans, runs or reports it agrees.
namespace lockstep {

/// Whether it times the exchange alone, with no model.
inline bool is_exchange(const proto::Experiment& experiment) { return experiment.command() == "exchange"; }
inline bool is_train(const proto::Experiment& experiment) { return experiment.command() == "train"; }
inline bool is_on_gpus(const proto::Experiment& experiment) { return experiment.compute().engine() == "cudnn"; }

inline int ranks_of(const proto::Trial& trial) { return static_cast<int>(trial.workers() + trial.dedicated_servers()); }

}  // namespace lockstep
