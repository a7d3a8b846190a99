#pragma once

#include "experiments/cli/options.h"

/// Each returns whether it succeeded, and throws an InputError for bad usage.
namespace lockstep {

/// `compare`, `exchange` and `train`.
bool run_experiment(const Options& options);
bool run_predict(const Options& options);
bool run_reproduce(const Options& options);
bool run_profile(const Options& options);
bool run_report(const Options& options);
bool run_backends(const Options& options);
bool run_doctor(const Options& options);
bool run_rank(const Options& options);

}  // namespace lockstep
