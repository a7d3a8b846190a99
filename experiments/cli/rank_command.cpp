#include <sys/prctl.h>

#include <csignal>

#include "common/base/error.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/joint.h"
#include "experiments/director/interruption.h"
#include "experiments/emulation/namespaces.h"
#include "experiments/job/control.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/trial_run.h"

namespace lockstep {
namespace {

std::string required_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr) throw InputError("a rank needs " + name + " in its environment");
  return value;
}

}  // namespace

bool run_rank(const Options& options) {
  const std::string token = required_variable(kTokenVariable);
  const std::string rank = options.has("--rank") ? options.text("--rank") : required_variable("OMPI_COMM_WORLD_RANK");
  if (!options.has("--rank")) prctl(PR_SET_PDEATHSIG, SIGKILL);  // our mpirun is simply killed when a trial fails
  const Member::Ticket ticket{
      .coordinator = Endpoint::parse(options.text("--coordinator")),
      .token = token,
      .rank = static_cast<Rank>(parse_count("--rank", rank, 0, INT32_MAX)),
      .world_size = static_cast<int>(parse_count("--world-size", options.text("--world-size"), 1, INT32_MAX)),
      .timeout = parse_duration("--timeout", options.text("--timeout", "60s")),
      .address = options.text("--address")};
  if (options.has("--lives-on")) {
    const Interruption interruption;
    serve_job(ticket, false);
  }
  Registry registry = standard_registry();
  Member member(ticket, [] { std::_Exit(1); });
  // Only now, so that the director's messages stay off the emulated links.
  if (options.has("--network"))
    enter_network(static_cast<int>(parse_count("--network", options.text("--network"), 0, INT32_MAX)));
  return serve_trials(member, registry);
}

}  // namespace lockstep
