#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

/// The characters of printable() text.
std::vector<std::string_view> characters_of(std::string_view text);

/// The columns that printable() text takes in a terminal, where East Asian characters and emoji take two.
std::size_t columns_of(std::string_view text);

/// Lines no wider than `width`, broken at spaces where possible. `measure` gives the width of one character.
std::vector<std::string> wrap(std::string_view text, double width,
                              const std::function<double(std::string_view)>& measure);

}  // namespace lockstep
