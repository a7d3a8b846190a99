#include "experiments/director/preflight.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

/// The program, its libraries and an exchange's buffers.
constexpr double kProcessOverhead = 96 * kMiB;

void require_memory(const proto::Trial& trial, double worker_bytes) {
  // Weights, gradients and velocity, and a copy of the weights while they are loaded or saved.
  const double rank_bytes = kProcessOverhead + 4.0 * static_cast<double>(trial.gradient_bytes());
  const double needed = trial.workers() * worker_bytes + (trial.workers() + trial.dedicated_servers()) * rank_bytes;
  const std::uint64_t available = available_memory_bytes();
  if (needed <= static_cast<double>(available)) return;
  throw InputError(
      fmt::format("not enough memory: {} at batch {} would need about {}, and {} is available; "
                  "lower --batch, --image-size or --workers",
                  counted(trial.workers(), "worker"), trial.batch(),
                  format_bytes(static_cast<std::uint64_t>(std::min(needed, 1e19))), format_bytes(available)));
}

}  // namespace

std::string preflight(const proto::Results& planned, Registry& registry) {
  const proto::Experiment& experiment = planned.experiment();
  const proto::Work& work = experiment.work();
  const Graph graph = graph_of(work);
  const auto engine = make_engine(experiment.compute().engine());
  const auto data = open_data(work.data(), shape_of(work), experiment.seed());

  for (const proto::Trial& trial : planned.plan()) {
    if (trial.repeat() > 0) break;
    const auto batch = static_cast<int>(trial.batch());
    require_trainable(graph, batch);
    const double input_bytes = static_cast<double>(shape_of(work).image_floats() * sizeof(float)) * batch;
    require_memory(trial, input_bytes + static_cast<double>(engine->memory_bytes(graph, batch) + data->memory_bytes()));
    data->require_batches(std::size_t{trial.workers()} * trial.batch(), experiment.warmup() + experiment.steps());
    const Arm arm = resolve_arm(arm_named(experiment, trial.arm()), registry);
    arm.check(cluster_of(experiment, static_cast<int>(trial.workers())), trial.gradient_bytes());
    if (!trial.save().empty()) require_writable(trial.save());
  }
  if (!work.weights().empty()) load_state(graph, work.weights());
  return data->describe();
}

}  // namespace lockstep
