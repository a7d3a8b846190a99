#include <malloc.h>

#include "common/base/error.h"
#include "experiments/cli/commands.h"
#include "experiments/emulation/namespaces.h"
#include "experiments/job/control.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/trial_run.h"

namespace lockstep {
namespace {

/// ZeroMQ allocates every frame that it receives. By default the allocator would hand that memory back to the kernel,
/// and each frame would pay for its page faults again. All arms get the same setting.
void keep_freed_frames() {
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 256 * kMiB);
  mallopt(M_TOP_PAD, 64 * kMiB);
}

std::string required_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw InputError("a rank needs " + name + " in its environment");
  return value;
}

}  // namespace

bool run_rank(const Options& options) {
  const std::string token = required_variable(kTokenVariable);
  const std::string rank = options.has("--rank") ? options.text("--rank") : required_variable("OMPI_COMM_WORLD_RANK");
  keep_freed_frames();
  const Member::Ticket ticket{
      .coordinator = Endpoint::parse(options.text("--coordinator")),
      .token = token,
      .rank = static_cast<Rank>(parse_count("--rank", rank, 0, INT32_MAX)),
      .world_size = static_cast<int>(parse_count("--world-size", options.text("--world-size"), 1, INT32_MAX)),
      .timeout = parse_duration("--timeout", options.text("--timeout", "60s")),
      .address = options.text("--address")};
  Registry registry = standard_registry();
  Member member(ticket, [] { std::_Exit(1); });
  // Only now, so that the director's messages stay off the emulated links.
  if (options.has("--network"))
    enter_network(static_cast<int>(parse_count("--network", options.text("--network"), 0, INT32_MAX)));
  return serve_trials(member, registry);
}

}  // namespace lockstep
