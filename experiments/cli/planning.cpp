#include "experiments/cli/planning.h"

#include "common/base/text.h"
#include "common/transport/transport.h"
#include "experiments/cli/interpret.h"
#include "experiments/cli/usage.h"
#include "experiments/cluster/job_layout.h"
#include "experiments/director/plan.h"
#include "experiments/director/results_folder.h"
#include "experiments/director/sketches.h"
#include "experiments/machine/machine.h"
#include "experiments/report/charts/line.h"
#include "experiments/report/results_store.h"
#include "worker/engine/engines.h"

namespace lockstep {

proto::Results plan_experiment(const Options& options, Registry& registry, const std::string& save,
                               const JobLayout* job) {
  proto::Results results;
  results.set_format_version(kResultsFormatVersion);
  results.set_lockstep_version(std::string(version()));
  for (const std::string& argument : options.command_line) results.add_command_line(printable(argument));
  results.set_started_at(utc_now("%FT%TZ"));
  if (options.has("--line")) results.set_line(std::string(parse_line(options.text("--line")).column));

  *results.mutable_machine() = describe_machine();
  if (job != nullptr) results.mutable_machine()->set_cores(job->cores_on(0));  // this process may be bound to one
  *results.mutable_experiment() = interpret(options, results.machine(), registry, job);
  const auto plan = plan_trials(results.experiment(), registry, save);
  results.mutable_plan()->Add(plan.begin(), plan.end());
  add_sketches(results, registry);

  results.set_origin(results.experiment().links().emulated() ? "emulated"
                     : results.experiment().has_replay()     ? "replayed"
                                                             : "measured");

  auto& libraries = *results.mutable_libraries();
  if (!results.experiment().has_replay()) {
    const auto used = make_engine(results.experiment().compute().engine())->library_versions();
    libraries.insert(used.begin(), used.end());
  }
  libraries["ZeroMQ"] = zmq_library_version();
  libraries["compiler"] = __VERSION__;
  for (const proto::Arm& arm : results.experiment().arms()) {
    const auto& used = registry.find(arm.backend()).libraries;
    libraries.insert(used.begin(), used.end());
  }
  return results;
}

}  // namespace lockstep
