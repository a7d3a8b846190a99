#pragma once

#include <string>

#include "experiments/report/summary.h"

namespace lockstep {

/// chart.svg: the verdict, the plot with its legend, and a caption that says what ran where.
std::string draw_chart(const Summary& summary);

}  // namespace lockstep
