#include <fmt/core.h>

#include "experiments/cli/commands.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

void print_settings(const std::vector<Setting>& settings) {
  for (const Setting& setting : settings) {
    fmt::print("    {:<36} {} [{}]\n", setting.name + "=" + setting.values, setting.help, setting.fallback);
  }
}

}  // namespace

bool run_backends(const Options& /*options*/) {
  Registry registry = standard_registry();
  for (const Registry::Listing& listing : registry.list()) {
    fmt::print("{:<13} {}\n", listing.name, listing.summary);
    if (!listing.obstacle.empty()) fmt::print("    unavailable: {}\n", listing.obstacle);
    if (listing.backend != nullptr) print_settings(listing.backend->settings);
  }
  fmt::print("\nEvery arm also takes:\n");
  print_settings(universal_settings());
  fmt::print("\nAn arm is a backend with settings, such as ring:transport=zmq,bucket=10MiB.\n");
  return true;
}

}  // namespace lockstep
