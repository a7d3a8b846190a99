#pragma once

#include "common/exchange/backend.h"

namespace lockstep {

Backend parameter_server_backend();

}  // namespace lockstep
