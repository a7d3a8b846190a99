#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

/// A command line, taken apart but not yet interpreted.
struct Options {
  std::vector<std::string> command_line;
  std::string command;
  std::vector<std::string> operands;
  std::map<std::string, std::string> given;  ///< by name, such as "--batch"; a flag's value is empty

  [[nodiscard]] bool has(const std::string& name) const { return given.contains(name); }
  [[nodiscard]] bool has_any(std::initializer_list<const char*> names) const {
    return std::ranges::any_of(names, [&](const char* name) { return has(name); });
  }
  [[nodiscard]] std::string text(const std::string& name, const std::string& fallback = "") const {
    return has(name) ? given.at(name) : fallback;
  }

  // These throw an InputError that names the option.

  [[nodiscard]] std::uint32_t count(const std::string& name, std::uint32_t fallback, std::uint32_t least,
                                    std::uint32_t most) const;
  /// Trimmed, in lower case.
  [[nodiscard]] std::string word(const std::string& name, const std::string& fallback = "") const;
  /// As typed, if it is not empty and can be stored in the results.
  [[nodiscard]] std::string path(const std::string& name, const std::string& fallback = "") const;
};

/// Nothing if it asked for help or the version, which has then been printed. Throws an InputError.
std::optional<Options> parse_command_line(const std::vector<std::string>& arguments);

}  // namespace lockstep
