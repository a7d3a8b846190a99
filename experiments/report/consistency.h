#pragma once

#include <cstdint>
#include <optional>

namespace lockstep {

namespace proto {
class Results;
class Trial;
}  // namespace proto

/// What tells the trials of `exchange` apart, besides arm, worker count and repeat. Other commands have no such size.
std::optional<std::uint64_t> size_of(const proto::Results& results, const proto::Trial& trial);

/// Throws an InputError unless the trials belong to the experiment, and those that are OK hold every step in order.
/// All arithmetic on results relies on this.
void require_consistent(const proto::Results& results);

}  // namespace lockstep
