#pragma once

#include <optional>
#include <string>

#include "experiments/job/control.h"
#include "proto/control.pb.h"

namespace lockstep {

/// The first field in which two messages of one type differ, with both values.
std::optional<std::string> first_difference(const google::protobuf::Message& before,
                                            const google::protobuf::Message& after);

/// Why a rank that has the job's token still cannot join it: another protocol, world or options.
std::optional<std::string> objection_to(const proto::Join& join, int world_size, const TypedOptions& options);

}  // namespace lockstep
