#pragma once

#include <string>

#include "common/base/descriptor.h"
#include "proto/results.pb.h"

namespace lockstep {

/// The folder that an experiment writes to, and no other does meanwhile.
class ResultsFolder {
 public:
  /// Throws an InputError if it cannot be made, is in use, or holds finished trials or checkpoints and `overwrite` is
  /// off.
  ResultsFolder(std::string path, bool overwrite);
  /// Leaves the results.json and the checkpoints that it finds, for an experiment that goes on from them.
  static ResultsFolder reopen(std::string path) { return ResultsFolder(std::move(path)); }

  [[nodiscard]] const std::string& path() const { return path_; }
  /// On a full disk it rescues them (see rescue.h), and throws a RunError that says so.
  void write(const proto::Results& results) const;

 private:
  explicit ResultsFolder(std::string path);

  std::string path_;
  Descriptor lock_;
};

/// A name that is not taken: "results/compare-20260131-140502".
std::string fresh_results_path(const std::string& command);

/// The time now, as strftime(3) writes it for UTC.
std::string utc_now(const char* format);

}  // namespace lockstep
