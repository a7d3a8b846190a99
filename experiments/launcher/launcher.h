#pragma once

#include <functional>
#include <vector>

#include "common/base/error.h"
#include "common/exchange/arm.h"
#include "proto/control.pb.h"

namespace lockstep {

struct LaunchFailure : RunError {
  LaunchFailure(const std::string& message, std::vector<Rank> ranks) : RunError(message), stayed(std::move(ranks)) {}

  std::vector<Rank> stayed;  ///< those that did not end when told to, and had to be killed
};

/// Runs one trial on fresh processes of this program, on this machine, and returns their reports. None is left when it
/// returns or throws. `tick` is as in Coordinator::Supervisor.
std::vector<proto::Report> launch_trial(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm,
                                        const std::function<void(const proto::Position&)>& tick);

}  // namespace lockstep
