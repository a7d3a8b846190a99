#pragma once

#include <functional>
#include <vector>

#include "proto/control.pb.h"

namespace lockstep {

/// Runs one trial on fresh processes of this program, on this machine, and returns their reports. None is left when it
/// returns or throws. `tick` is as in Coordinator::Supervisor.
std::vector<proto::Report> launch_trial(const proto::Experiment& experiment, const proto::Trial& trial,
                                        const std::function<void(const proto::Position&)>& tick);

}  // namespace lockstep
