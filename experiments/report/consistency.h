#pragma once

#include <cstdint>

namespace lockstep {

namespace proto {
class Results;
}

/// The images in one step of all `workers`, under weak or strong scaling.
std::uint64_t global_batch_of(const proto::Results& results, std::uint32_t workers);

/// Throws an InputError unless the trials belong to the experiment, and those that are OK hold every step in order.
/// All arithmetic on results relies on this.
void require_consistent(const proto::Results& results);

}  // namespace lockstep
