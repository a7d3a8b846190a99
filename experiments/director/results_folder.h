#pragma once

#include <string>

#include "common/base/descriptor.h"
#include "proto/results.pb.h"

namespace lockstep {

/// The folder that an experiment writes to, and no other does meanwhile.
class ResultsFolder {
 public:
  /// Throws an InputError if it cannot be made, is in use, or holds finished trials and `overwrite` is off.
  ResultsFolder(std::string path, bool overwrite);

  [[nodiscard]] const std::string& path() const { return path_; }
  void write(const proto::Results& results) const;

 private:
  std::string path_;
  Descriptor lock_;
};

/// A name that is not taken: "results/compare-20260131-140502".
std::string fresh_results_path(const std::string& command);

/// The time now, as strftime(3) writes it for UTC.
std::string utc_now(const char* format);

}  // namespace lockstep
