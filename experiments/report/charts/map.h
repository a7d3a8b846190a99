#pragma once

#include <string>

#include "experiments/report/summary.h"

namespace lockstep {

/// map.svg: which arm wins for each link and GPU of a prediction, at the most workers. It must have variants.
std::string draw_map(const Summary& summary);

}  // namespace lockstep
