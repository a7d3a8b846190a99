#pragma once

#include <cstdint>

#include "proto/experiment.pb.h"

/// What follows from an experiment's fields, so that whoever plans, runs or reports it agrees.
namespace lockstep {

/// Whether it times the exchange alone, with no model.
inline bool is_exchange(const proto::Experiment& experiment) { return experiment.command() == "exchange"; }
inline bool is_train(const proto::Experiment& experiment) { return experiment.command() == "train"; }
inline bool is_on_gpus(const proto::Experiment& experiment) { return experiment.compute().engine() == "cudnn"; }

inline int ranks_of(const proto::Trial& trial) { return static_cast<int>(trial.workers() + trial.dedicated_servers()); }

/// The images in one step of all `workers`, under weak or strong scaling.
inline std::uint64_t global_batch_of(const proto::Work& work, std::uint32_t workers) {
  return work.global_batch() > 0 ? work.global_batch() : std::uint64_t{work.batch()} * workers;
}

/// One worker's share of them.
inline std::uint32_t batch_of(const proto::Work& work, std::uint32_t workers) {
  return work.global_batch() > 0 ? work.global_batch() / workers : work.batch();
}

/// All the steps of a trial, the warm-up included. Under `--epochs` they depend on its global batch.
inline std::uint64_t steps_of(const proto::Experiment& experiment, const proto::Trial& trial) {
  if (experiment.epochs() > 0) return std::uint64_t{experiment.epochs()} * trial.steps_per_epoch();
  return std::uint64_t{experiment.warmup()} + experiment.steps();
}

/// Whether its ranks are on several hosts, so that its busiest link is one between them.
inline bool spans_hosts(const proto::Experiment& experiment, const proto::Trial& trial) {
  const std::uint32_t per_host = experiment.workers_per_host();
  return per_host > 0 && (per_host == 1 || trial.workers() > per_host || trial.dedicated_servers() > 0);
}

/// The most workers and servers that a drawing of a topology has room for.
inline constexpr std::uint32_t kMostSketchedRanks = 24;

}  // namespace lockstep
