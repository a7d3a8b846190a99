#pragma once

#include <vector>

namespace lockstep {

/// Whether a trial's steps, in order, stall or drift by more than the fraction `tolerance` of a usual step.
bool is_unsteady(const std::vector<double>& step_seconds, double tolerance);

/// For a trial that is judged by its median step, be that microseconds or seconds: whether the steps stall for long,
/// or shift or scatter so much that the median is not typical of them.
bool has_unsteady_median(const std::vector<double>& step_seconds, double tolerance);

/// Whether one of three or more positive samples lies far from the rest, both in proportion and for their spread.
bool has_outlier(const std::vector<double>& samples);

}  // namespace lockstep
