#pragma once

#include <cstdint>
#include <optional>

namespace lockstep {

namespace proto {
class Experiment;
class Results;
class Trial;
}  // namespace proto

/// The images in one step of all `workers`, under weak or strong scaling.
std::uint64_t global_batch_of(const proto::Results& results, std::uint32_t workers);

/// All the steps of a trial, the warm-up included. Under `--epochs` they depend on its global batch.
std::uint64_t steps_of(const proto::Experiment& experiment, const proto::Trial& trial);

/// Whether its ranks are on several hosts, so that its busiest link is one between them.
bool spans_hosts(const proto::Experiment& experiment, const proto::Trial& trial);

/// What tells the trials of `exchange` apart, besides arm, worker count and repeat. Other commands have no such size.
std::optional<std::uint64_t> size_of(const proto::Results& results, const proto::Trial& trial);

/// Throws an InputError unless the trials belong to the experiment, and those that are OK hold every step in order.
/// All arithmetic on results relies on this.
void require_consistent(const proto::Results& results);

}  // namespace lockstep
