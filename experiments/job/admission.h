#pragma once

#include <optional>
#include <string>

#include "proto/control.pb.h"

namespace lockstep {

/// Why a rank that has the job's token still cannot join it: another protocol, world or settings.
std::optional<std::string> objection_to(const proto::Join& join, int world_size, const proto::Experiment& settings);

}  // namespace lockstep
