#include "common/group/group.h"

#include <fmt/core.h>

namespace lockstep {

std::vector<std::string> Group::all_gather(const std::string& value, Deadline deadline) {
  std::vector<std::string> keys(size());
  for (Rank other = 0; other < size(); ++other) keys[other] = fmt::format("gathering {}/{}", gatherings_, other);
  ++gatherings_;
  put(keys[rank()], value);
  return get_all(keys, deadline);
}

bool same_token(const std::string& shown, const std::string& token) {
  if (shown.size() != token.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < token.size(); ++i) difference |= shown[i] ^ token[i];
  return difference == 0;
}

}  // namespace lockstep
