#pragma once

#include <functional>
#include <string>

namespace lockstep {

enum ExitStatus { kSuccess, kRunFailed, kBadInput };

/// Thrown to end the program with a status whose reason has been said already.
struct Exit {
  int status;
};

struct Conclusion {
  int status = kSuccess;
  std::string error;  ///< if one was thrown
};

/// Runs a command that returns whether it succeeded, flushes its output, and logs whatever it throws.
Conclusion conclude(const std::function<bool()>& command);

}  // namespace lockstep
