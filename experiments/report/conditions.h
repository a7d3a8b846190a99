#pragma once

#include <string>

namespace lockstep {

namespace proto {
class Results;
}

/// What ran where, in a few printable sentences that start with the origin: all that must stand beside the numbers.
std::string describe_conditions(const proto::Results& results);
/// The same without the work.
std::string describe_setting(const proto::Results& results);

}  // namespace lockstep
