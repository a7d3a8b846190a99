#pragma once

#include <variant>

#include "experiments/cli/options.h"
#include "experiments/predict/evidence.h"

namespace lockstep {

/// What --calibrate names.
struct Basis {
  std::string name;  ///< for people
  std::variant<std::monostate, proto::Results, NcclLog, std::vector<Throughput>> figures;
  /// The model, for a table of one that is not built in.
  std::optional<proto::Profile> profile;
};

/// Tells the kinds apart by content. Throws an InputError.
Basis read_basis(const std::string& path);

/// The options that would repeat a run's arms, batch and cluster.
Options options_of(const proto::Experiment& run);

}  // namespace lockstep
