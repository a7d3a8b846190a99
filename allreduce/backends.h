#pragma once

#include "common/exchange/registry.h"

namespace lockstep {

void add_allreduce_backends(Registry& registry);

}  // namespace lockstep
