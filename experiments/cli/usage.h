#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct OptionUsage {
  std::string group;
  std::string name;
  std::string value;  ///< what stands for it in the help; empty for a flag
  std::string help;
};

struct CommandUsage {
  std::string name;
  std::string summary;
  std::string operands;  ///< empty if it takes none
  std::string operands_help;
  std::vector<OptionUsage> options;
  std::string examples;
  bool hidden = false;
};

/// Every command and option, with its help.
std::vector<CommandUsage> command_usages();

std::string_view version();

}  // namespace lockstep
