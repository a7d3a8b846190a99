#pragma once

#include <map>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "tests/support/catch.h"

namespace lockstep::test {

struct TraceSlice {
  int rank;
  std::string track;
  std::string name;
  double start_us;
  double end_us;
  int step;
  double bytes;
};

/// The slices of a trace.json, held to what Perfetto demands: every track is named once, and its slices nest.
inline std::vector<TraceSlice> read_trace_slices(const std::string& text) {
  const nlohmann::json events = nlohmann::json::parse(text).at("traceEvents");
  std::map<int, std::string> processes;
  std::map<int, std::pair<int, std::string>> tracks;
  bool is_valid = true;
  for (const nlohmann::json& event : events) {
    if (event.at("ph") != "M") continue;
    const int rank = event.at("pid");
    if (event["name"] == "process_name") is_valid &= processes.emplace(rank, event["args"].at("name")).second;
    if (event["name"] == "thread_name")
      is_valid &= tracks.try_emplace(event.at("tid"), rank, event["args"].at("name")).second;
  }
  std::vector<TraceSlice> slices;
  std::map<int, std::vector<TraceSlice>> open;
  for (const nlohmann::json& event : events) {
    if (event["ph"] == "M") continue;
    const auto& [rank, track] = tracks.at(event.at("tid"));
    const double start = event.at("ts");
    const TraceSlice& slice =
        slices.emplace_back(rank, track, event.at("name"), start, start + event.at("dur").get<double>(),
                            event["args"].value("step", -1), event["args"].value("bytes", 0.0));
    is_valid &= event["ph"] == "X" && event.at("pid") == rank && processes.at(rank) == "rank " + std::to_string(rank);
    std::vector<TraceSlice>& stack = open[event["tid"]];
    is_valid &= start >= (stack.empty() ? 0 : stack.back().start_us) && slice.end_us >= start;
    while (!stack.empty() && stack.back().end_us <= start) stack.pop_back();
    if (!stack.empty() && slice.end_us > stack.back().end_us) FAIL(slice.name << " overlaps " << stack.back().name);
    stack.push_back(slice);
  }
  REQUIRE(is_valid);
  return slices;
}

}  // namespace lockstep::test
