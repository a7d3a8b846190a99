#pragma once

#include <string>

namespace lockstep {

namespace proto {
class Results;
}

/// Chrome's trace format, for Perfetto: a process for each rank, and the trials one after another.
std::string format_trace(const proto::Results& results);

/// Writes trace.json if the experiment was traced. If not, it removes one that earlier results left there.
void write_trace(const proto::Results& results, const std::string& folder);

}  // namespace lockstep
