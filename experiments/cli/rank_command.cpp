#include <malloc.h>

#include "common/base/error.h"
#include "experiments/cli/commands.h"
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

}  // namespace

bool run_rank(const Options& options) {
  const char* token = std::getenv(kTokenVariable);
  if (token == nullptr) throw InputError(std::string("a rank needs the job's token in ") + kTokenVariable);
  keep_freed_frames();
  const Member::Ticket ticket{
      .coordinator = Endpoint::parse(options.text("--coordinator")),
      .token = token,
      .rank = static_cast<Rank>(parse_count("--rank", options.text("--rank"), 0, INT32_MAX)),
      .world_size = static_cast<int>(parse_count("--world-size", options.text("--world-size"), 1, INT32_MAX)),
      .timeout = parse_duration("--timeout", options.text("--timeout", "60s"))};
  Registry registry = standard_registry();
  Member member(ticket, [] { std::_Exit(1); });
  return serve_trials(member, registry);
}

}  // namespace lockstep
