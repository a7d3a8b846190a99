#pragma once

#include "experiments/cli/options.h"
#include "proto/experiment.pb.h"

namespace lockstep {

/// The source, its classes and its augmentation. The model and the weights must have been read.
void read_data(const Options& options, proto::Experiment& experiment);

void read_optimizer(const Options& options, proto::Sgd& sgd);

/// How long `train` goes on, and what it aims at. Returns the steps of its shortest trial, the warm-up included.
std::uint32_t read_course(const Options& options, proto::Experiment& experiment);

}  // namespace lockstep
