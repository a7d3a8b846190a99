#pragma once

#include "common/exchange/registry.h"

namespace lockstep {

/// A backend with its settings.
struct Arm {
  std::string name;         ///< as typed
  std::string backend_key;  ///< what Registry::find() takes
  const Backend& backend;
  Settings settings;

  /// Throws an InputError, naming the arm, unless it can run on this cluster. That includes proving its schedule.
  void check(const Cluster& cluster, std::size_t arena_bytes) const;
};

/// Reads `ring:transport=zmq,wire=bf16` or `./libmine.so`. What it does not set comes from `defaults`, or else from the
/// backend. Throws an InputError.
Arm parse_arm(const std::string& text, Registry& registry, const std::map<std::string, std::string>& defaults = {});

}  // namespace lockstep
