#pragma once

#include <string>
#include <vector>

namespace lockstep::test {

/// One of our parsers, with what uses its result.
struct FuzzTarget {
  std::string name;  ///< of its folder in corpus/
  void (*read)(const std::string& input);

  /// False if it is refused in the proper way. Any other exception, and any crash, is a finding.
  [[nodiscard]] bool accepts(const std::string& input) const;
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace lockstep::test
