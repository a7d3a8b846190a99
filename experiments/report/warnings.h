#pragma once

#include <string_view>

namespace lockstep {

/// What a warning means and what to do about it; empty for one that this version does not know.
std::string_view explain_warning(std::string_view warning);

}  // namespace lockstep
