#pragma once

#include "common/exchange/backend.h"

namespace lockstep {

/// The backend that runs a topology's schedule: on every transport, wire type and device.
Backend schedule_backend(const std::string& name, const std::string& summary, const Topology& topology);

}  // namespace lockstep
