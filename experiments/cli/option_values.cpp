#include <cstdlib>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/options.h"

namespace lockstep {

std::uint32_t Options::count(const std::string& name, std::uint32_t fallback, std::uint32_t least,
                             std::uint32_t most) const {
  return has(name) ? parse_count(name, text(name), least, most) : fallback;
}

std::string Options::word(const std::string& name, const std::string& fallback) const {
  return lower_case(trim(text(name, fallback)));
}

std::string Options::path(const std::string& name, const std::string& fallback) const {
  if (!has(name)) return fallback;
  if (text(name).empty()) throw InputError(name + " needs a path");
  std::string path = text(name);
  // No shell has done this in an experiment file, or after "=".
  if (const char* home = std::getenv("HOME"); home != nullptr && path.starts_with("~/")) path.replace(0, 1, home);
  require_printable(name, path);
  return path;
}

}  // namespace lockstep
