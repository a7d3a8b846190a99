#pragma once

#include "common/base/time.h"

namespace lockstep {

/// A little under --timeout, so that a silent rank has been named by then.
inline Seconds longest_silence(Seconds timeout) { return timeout - std::min(Seconds(0.6), 0.3 * timeout); }

}  // namespace lockstep
