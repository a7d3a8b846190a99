#pragma once

#include "common/exchange/registry.h"
#include "proto/control.pb.h"

namespace lockstep {

proto::Machine describe_machine();

/// What this process finds around it, and whether it can use what the errand names.
proto::Survey survey_here(const proto::Errand& errand, Registry& registry);

}  // namespace lockstep
