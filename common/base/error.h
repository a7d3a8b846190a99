#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace lockstep {

/// Bad usage or input: exit status 2. The message is one line that names the cause.
struct InputError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A run that could not go on: exit status 1.
struct RunError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A failure seen here whose cause lies with another rank: a lost connection, a passed deadline, an abort.
struct PeerError : RunError {
  using RunError::RunError;
};

/// "`what`: No such file or directory", and the like.
inline std::string with_cause(const std::string& what, int error = errno) {
  return what + ": " + std::generic_category().message(error);
}

}  // namespace lockstep
