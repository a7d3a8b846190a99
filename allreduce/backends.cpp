#include "allreduce/backends.h"

#include "allreduce/executor.h"
#include "allreduce/schedules/schedules.h"

namespace lockstep {

void add_allreduce_backends(Registry& registry) { registry.add(schedule_backend("ring", "ring all-reduce", ring)); }

}  // namespace lockstep
