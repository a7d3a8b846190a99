#pragma once

#include "common/schedule/schedule.h"

namespace lockstep {

void ring(Schedule& schedule, const Cluster& cluster);

}  // namespace lockstep
