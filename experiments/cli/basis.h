#pragma once

#include <variant>

#include "common/base/error.h"
#include "experiments/cli/options.h"
#include "experiments/predict/evidence.h"
#include "proto/traits.h"

namespace lockstep {

/// What --calibrate names.
struct Basis {
  std::string name;  ///< for people
  std::variant<std::monostate, proto::Results, NcclLog, std::vector<Throughput>> figures;
  /// The model, for a table of one that is not built in.
  std::optional<proto::Profile> profile;

  [[nodiscard]] bool empty() const { return std::holds_alternative<std::monostate>(figures); }
  // Each is null for the other kinds.
  [[nodiscard]] const proto::Results* run() const { return std::get_if<proto::Results>(&figures); }
  [[nodiscard]] const NcclLog* log() const { return std::get_if<NcclLog>(&figures); }
  [[nodiscard]] const std::vector<Throughput>* table() const { return std::get_if<std::vector<Throughput>>(&figures); }
  [[nodiscard]] bool is_run_with_model() const { return run() != nullptr && !is_exchange(run()->experiment()); }

  [[noreturn]] void refuse(const std::string& why) const {
    throw InputError("cannot calibrate on " + name + ": " + why);
  }

  /// Does the work, and lays its InputError at this door.
  template <class Work>
  std::invoke_result_t<Work> blaming(const Work& work) const try {
    return work();
  } catch (const InputError& error) {
    refuse(error.what());
  }
};

/// Tells the kinds apart by content. Throws an InputError.
Basis read_basis(const std::string& path);

/// The options that would repeat a run's arms, batch and cluster.
Options options_of(const proto::Experiment& run);

}  // namespace lockstep
