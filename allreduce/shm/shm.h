#pragma once

#include "common/exchange/backend.h"

namespace lockstep {

Backend shm_backend();

}  // namespace lockstep
