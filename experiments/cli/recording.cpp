#include "experiments/cli/recording.h"

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/cli/planning.h"
#include "experiments/director/preflight.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"
#include "worker/replay/recorder.h"

namespace lockstep {
namespace {

std::string describe_recording(const proto::Results& planned) {
  const proto::Compute& compute = planned.experiment().compute();
  const std::string device = is_on_gpus(planned.experiment())
                                 ? planned.machine().gpus(0)
                                 : counted(compute.threads(), "thread") + " of " + planned.machine().processor();
  return fmt::format("measured at {0}×{0} with {1} in {2} on {3}", planned.experiment().work().image_size(),
                     compute.engine(), compute.precision(), device);
}

}  // namespace

proto::Profile record_here(const Options& options) {
  // It has the defaults and the limits of one worker with nothing to exchange.
  Options alone{.command = "profile", .operands = {"none"}, .given = {{"--workers", "1"}}};
  for (const char* name : {"--model", "--image-size", "--classes", "--batch", "--global-batch", "--engine",
                           "--precision", "--cuda-graphs", "--threads", "--steps", "--warmup"}) {
    if (options.has(name)) alone.given[name] = options.text(name);
  }
  Registry registry = standard_registry();
  const proto::Results planned = plan_experiment(alone, registry);
  preflight(planned, registry);

  proto::Experiment experiment = planned.experiment();
  experiment.mutable_work()->set_batch(planned.plan(0).batch());
  proto::Profile profile =
      record_profile(*make_engine(experiment.compute().engine()), graph_of(experiment.work()), experiment);
  profile.set_source(describe_recording(planned));
  return profile;
}

}  // namespace lockstep
