#include <unistd.h>

#include <spdlog/spdlog.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/conduct.h"
#include "experiments/director/preflight.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/json.h"
#include "worker/engine/engines.h"
#include "worker/replay/profile.h"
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

bool run_profile(const Options& options) {
  if (!options.has("--out")) throw InputError("profile needs --out, such as --out profile.json");
  const std::string out = options.path("--out");
  if (access(out.c_str(), F_OK) == 0 && !options.has("--overwrite")) {
    throw InputError(in_quotes(out) + " exists: choose another --out, or give --overwrite");
  }
  require_writable(out);

  // It has the defaults and the limits of one worker with nothing to exchange.
  Options alone = options;
  alone.operands = {"none"};
  alone.given["--workers"] = "1";
  Registry registry = standard_registry();
  const proto::Results planned = plan_experiment(alone, registry);
  preflight(planned, registry);

  const proto::Experiment& experiment = planned.experiment();
  proto::Profile profile =
      record_profile(*make_engine(experiment.compute().engine()), graph_of(experiment.work()), experiment);
  profile.set_source(describe_recording(planned));
  write_atomically(out, format_json(profile));
  const Seconds step = compute_time(profile, profile.batch());
  fmt::print("{} at batch {}, {}: forward and backward take {:.4g} ms ({:.4g} images/s), for {} of {} in all.\n",
             profile.model(), profile.batch(), profile.source(), 1e3 * step.count(), profile.batch() / step.count(),
             counted(profile.gradients_size(), "gradient"), format_bytes(total_elements(profile) * sizeof(float)));
  spdlog::info("profile: {}; give it to compare --replay", out);
  return true;
}

}  // namespace lockstep
