#pragma once

#include <cstdint>
#include <string>

#include "common/base/time.h"

/// Facts about this machine. `root` stands for "/", so that tests can bring their own /proc and /sys.
namespace lockstep {

std::string host_name();
std::string system_name();
std::string processor_name();

/// Within the affinity mask and the cgroup's quota.
int usable_cores(const std::string& root = "");

std::uint64_t total_memory_bytes();
/// What could be taken now without swapping, within the cgroup's limit.
std::uint64_t available_memory_bytes(const std::string& root = "");
/// Of this process.
std::uint64_t peak_memory_bytes();

/// What this process has taken so far, less the calling thread.
Seconds processor_time_of_other_threads();

/// Allows this process and its children as many open files as it may, and says how many that is.
std::uint64_t raise_descriptor_limit();

/// The share of all processor time that the hypervisor has taken since this was made.
class StealMeter {
 public:
  explicit StealMeter(std::string root = "") : root_(std::move(root)), start_(read()) {}
  [[nodiscard]] double fraction() const;

 private:
  struct Ticks {
    double stolen = 0;
    double total = 0;
  };
  [[nodiscard]] Ticks read() const;

  std::string root_;
  Ticks start_;
};

}  // namespace lockstep
