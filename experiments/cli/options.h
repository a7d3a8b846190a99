#pragma once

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
  [[nodiscard]] std::string text(const std::string& name, const std::string& fallback = "") const {
    return has(name) ? given.at(name) : fallback;
  }
};

/// Nothing if it asked for help or the version, which has then been printed. Throws an InputError.
std::optional<Options> parse_command_line(const std::vector<std::string>& arguments);

}  // namespace lockstep
