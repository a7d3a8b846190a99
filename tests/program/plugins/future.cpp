// A plug-in from another version of lockstep. Calling into it would be a crash.
#include <cstdlib>

#include "common/exchange/registry.h"

extern "C" const lockstep::Plugin lockstep_plugin{lockstep::kPluginVersion + 1,
                                                  [](lockstep::Registry&) { std::abort(); }};
