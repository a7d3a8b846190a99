#pragma once

#include <stdexcept>

namespace lockstep {

struct Interrupted : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// While this lives, SIGINT, SIGTERM and SIGHUP wait until check() is called, so that results are kept and children are
/// cleared away. A second one ends the process at once.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  /// Throws Interrupted if one has come.
  static void check();
};

}  // namespace lockstep
