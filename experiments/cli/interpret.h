#pragma once

#include "common/exchange/registry.h"
#include "experiments/cli/options.h"
#include "proto/results.pb.h"

namespace lockstep {

proto::Machine describe_machine();

/// The experiment that the options ask for on this machine, with every default filled in. Throws an InputError.
proto::Experiment interpret(const Options& options, const proto::Machine& machine, Registry& registry);

/// A path as typed. Throws an InputError if it is empty, or could not be stored in the results.
std::string path_option(const Options& options, const std::string& name, const std::string& fallback = "");

}  // namespace lockstep
