#pragma once

#include <cstdint>
#include <string>

#include "proto/results.pb.h"

namespace lockstep {

/// Rises when a field changes its meaning. A new field needs no new version.
inline constexpr std::uint32_t kResultsFormatVersion = 1;

/// Reads a results.json, or the one in a folder. Throws an InputError if it is missing, damaged, inconsistent or of a
/// newer format.
proto::Results read_results(const std::string& folder_or_file);

// Both writers take results at any stage, before the first trial too. The folder must exist, and each file is replaced
// atomically. They throw a RunError if one cannot be written.

/// results.json. The same results give the same bytes.
void write_results(const proto::Results& results, const std::string& folder);

/// results.csv, pairs.csv, chart.svg and report.html, and for `train` epochs.csv.
void write_derived(const proto::Results& results, const std::string& folder);

}  // namespace lockstep
