#pragma once

#include <string>

#include "proto/results.pb.h"

namespace lockstep {

/// Whether a trial ran and was judged. The others are run again when the experiment is resumed.
inline bool is_finished(const proto::TrialResult& result) {
  return result.status() == proto::TrialResult::OK || result.status() == proto::TrialResult::WRONG;
}

bool has_result(const proto::Results& results, const proto::Trial& trial);

/// Whether any of its epochs is followed by further steps.
bool has_checkpoints(const proto::Experiment& experiment, const proto::Trial& trial);

/// Whether the folder has results, or leads to some that were rescued.
bool can_resume(const std::string& folder);

/// What `folder` holds of the `planned` experiment, with only its finished trials. Throws an InputError that names the
/// field if anything differs that could change a figure: a setting, the plan, the hardware or a library's version. An
/// older lockstep's trials are kept, and marked if others are still to run.
proto::Results resume(const proto::Results& planned, const std::string& folder);

}  // namespace lockstep
