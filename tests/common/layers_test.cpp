#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "tests/support/catch.h"
#include "tests/support/paths.h"

namespace lockstep::test {
namespace {

std::vector<std::string> includes_of(const std::string& path) {
  std::vector<std::string> includes;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("#include ")) includes.push_back(line.substr(9));
  }
  return includes;
}

}  // namespace

TEST_CASE("each folder includes only the folders below it") {
  const std::map<std::string, std::set<std::string>> allowed{{"common", {"common", "proto"}},
                                                             {"worker", {"worker", "common", "proto"}},
                                                             {"server", {"server", "common", "proto"}},
                                                             {"allreduce", {"allreduce", "common"}}};
  for (const auto& layer : allowed) {
    std::size_t seen = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path(layer.first))) {
      for (const std::string& include : entry.is_regular_file() ? includes_of(entry.path()) : includes_of("")) {
        if (include.front() != '"') continue;
        INFO(entry.path() << " includes " << include);
        CHECK(layer.second.contains(include.substr(1, include.find('/') - 1)));
        ++seen;
      }
    }
    CHECK(seen > 0);
  }
}

TEST_CASE("the headers that a plug-in sees need only the standard library and POSIX") {
  std::vector<std::string> open{"common/exchange/registry.h", "common/exchange/reducer.h", "common/exchange/protocol.h",
                                "common/staging/staging.h",   "common/wire/codec.h",       "allreduce/executor.h"};
  std::set<std::string> seen;
  while (!open.empty()) {
    const std::string header = open.back();
    open.pop_back();
    if (!seen.insert(header).second) continue;
    INFO(header);
    REQUIRE(std::filesystem::exists(source_path(header)));  // a generated protobuf header would not
    for (const std::string& include : includes_of(source_path(header))) {
      const std::string name = include.substr(1, include.size() - 2);
      if (include.front() == '"') {
        open.push_back(name);
      } else {
        CHECK(name.find('.') == std::string::npos);
      }
    }
  }
}

}  // namespace lockstep::test
