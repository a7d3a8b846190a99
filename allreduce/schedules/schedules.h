#pragma once

#include "common/schedule/schedule.h"

/// Each works for any number of workers.
namespace lockstep {

void ring(Schedule& schedule, const Cluster& cluster);
void halving(Schedule& schedule, const Cluster& cluster);
void tree(Schedule& schedule, const Cluster& cluster);
void hierarchical(Schedule& schedule, const Cluster& cluster);
/// Every rank sums one chunk straight from all the others. It is what `shm` does, without messages.
void direct(Schedule& schedule, const Cluster& cluster);

}  // namespace lockstep
