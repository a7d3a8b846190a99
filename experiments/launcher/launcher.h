#pragma once

#include <functional>
#include <map>
#include <vector>

#include "common/base/error.h"
#include "common/exchange/arm.h"
#include "common/transport/socket.h"
#include "proto/control.pb.h"

namespace lockstep {

struct LaunchFailure : RunError {
  LaunchFailure(const std::string& message, std::vector<Rank> ranks) : RunError(message), stayed(std::move(ranks)) {}

  std::vector<Rank> stayed;  ///< those that did not end when told to, and had to be killed
};

/// Called several times a second with the slowest worker's position. It may throw to end the trial.
using Tick = std::function<void(const proto::Position&)>;

/// Of a trial that ran to its end.
struct Outcome {
  std::vector<proto::Report> reports;  ///< by rank
  TimePoint origin;                    ///< of their times
  std::optional<proto::Emulation> emulation;
  std::vector<std::string> warnings;
};

/// Where a rank's process goes, if not simply beside us.
struct Place {
  std::vector<std::string> arguments;  ///< for the rank
  std::function<void()> prepare;       ///< as a Process takes it
};

/// The variables that every rank should start with, unless the user has set them.
std::map<std::string, std::string> unset_rank_variables();
/// Those, and the token.
std::map<std::string, std::string> rank_environment(const std::string& token);
/// That of a rank's process, short of its --rank.
std::vector<std::string> rank_command(const Endpoint& coordinator, int world_size, Seconds timeout);

/// Runs one trial on fresh processes of this program, on this machine. None is left when it returns or throws.
/// `places` is empty, or has one for each rank.
Outcome launch_trial(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick,
                     const std::vector<Place>& places = {});

}  // namespace lockstep
