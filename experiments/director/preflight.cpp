#include "experiments/director/preflight.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/director/gpu_preflight.h"
#include "experiments/director/job_preflight.h"
#include "experiments/director/resumption.h"
#include "experiments/emulation/emulator.h"
#include "experiments/emulation/scale.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"
#include "worker/data/loader.h"
#include "worker/engine/engines.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

/// The program, its libraries and an exchange's buffers.
constexpr double kProcessOverhead = 96 * kMiB;

void require_memory(double needed, const HostShare& share, const std::string& what, const std::string& remedy) {
  if (needed <= static_cast<double>(share.available_memory_bytes)) return;
  throw InputError(fmt::format("not enough memory{}: {} {} would need about {}, and {} is available; lower {}",
                               share.host.empty() ? "" : " on " + share.host,
                               share.workers > 0 ? counted(share.workers, "worker") : counted(share.servers, "server"),
                               what, format_bytes(static_cast<std::uint64_t>(std::min(needed, 1e19))),
                               format_bytes(share.available_memory_bytes), remedy));
}

std::vector<HostShare> shares_of(const proto::Trial& trial, const JobLayout* job) {
  if (job != nullptr) return job->shares_of(trial);
  return {
      {"", static_cast<int>(trial.workers()), static_cast<int>(trial.dedicated_servers()), available_memory_bytes()}};
}

void require_descriptors(const proto::Trial& trial) {
  const std::uint64_t needed = 64 + 6 * static_cast<std::uint64_t>(ranks_of(trial));
  if (const std::uint64_t limit = raise_descriptor_limit(); limit < needed) {
    throw InputError(fmt::format("{} need {} open files a process, and the limit is {}; raise it with ulimit -n",
                                 counted(trial.workers(), "worker"), needed, limit));
  }
}

/// So that results.json stays within what read_results() takes.
void require_storable(const proto::Results& planned) {
  constexpr std::uint64_t kMostStepRecords = 5'000'000;
  std::uint64_t records = 0;
  for (const proto::Trial& trial : planned.plan()) records += trial.workers() * steps_of(planned.experiment(), trial);
  if (records <= kMostStepRecords) return;
  throw InputError(
      fmt::format("the trials' workers would record {} steps, and the results hold at most {}; run fewer arms, worker "
                  "counts or repeats at a time",
                  records, kMostStepRecords));
}

/// Of a host's ranks, each with that many copies of the gradient.
double memory_of_ranks(const proto::Trial& trial, const HostShare& share, int copies) {
  const double each = kProcessOverhead + copies * static_cast<double>(trial.gradient_bytes());
  return (share.workers + share.servers) * each;
}

std::string check_without_model(const proto::Results& planned, const std::vector<proto::Trial>& trials,
                                Registry& registry, const JobLayout* job) {
  const proto::Experiment& experiment = planned.experiment();
  for (const proto::Trial& trial : trials) {
    for (const HostShare& share : shares_of(trial, job)) {
      double needed = memory_of_ranks(trial, share, is_exchange(experiment) ? 1 : 2);
      if (experiment.links().emulated()) {
        const Arm arm = resolve_arm(arm_named(experiment, trial.arm()), registry);
        const Demand demand = demand_of(experiment, trial, arm);
        needed = memory_of_model(demand, choose_scale(experiment, demand, planned.machine().cores()));
      }
      require_memory(needed, share, "of " + format_bytes(trial.gradient_bytes()),
                     is_exchange(experiment) ? "--bytes or --workers" : "--workers");
    }
  }
  return "every sum is checked";
}

std::string check_training(const proto::Experiment& experiment, const std::vector<proto::Trial>& trials,
                           const JobLayout* job) {
  const proto::Work& work = experiment.work();
  const Graph graph = graph_of(work);
  const auto engine = make_engine(experiment.compute().engine());
  const auto data = data_of(experiment);
  for (const proto::Trial& trial : trials) {
    const auto batch = static_cast<int>(trial.batch());
    require_trainable(graph, batch);
    const int loaders = work.validation_samples() > 0 ? 2 : 1;
    const auto input_bytes = loaders * static_cast<double>(Loader::memory_bytes(*data, shape_of(work), batch));
    const double worker_bytes =
        input_bytes + static_cast<double>(engine->memory_bytes(graph, batch) + data->memory_bytes());
    // Weights, gradients and velocity, and a copy of the weights while they are loaded or saved. Writing a checkpoint
    // takes two copies of the weights and the velocity.
    const int copies = has_checkpoints(experiment, trial) ? 7 : 4;
    for (const HostShare& share : shares_of(trial, job)) {
      require_memory(share.workers * worker_bytes + memory_of_ranks(trial, share, copies), share,
                     fmt::format("at batch {}", batch), "--batch, --image-size or --workers");
    }
    data->require_batches(std::size_t{trial.workers()} * trial.batch(), steps_of(experiment, trial));
  }
  if (!work.weights().empty()) load_state(graph, work.weights());
  return data->describe();
}

}  // namespace

std::string preflight(const proto::Results& planned, Registry& registry, const JobLayout* job) {
  const proto::Experiment& experiment = planned.experiment();
  require_storable(planned);
  const std::vector<proto::Trial> one_repeat(planned.plan().begin(),
                                             std::ranges::find(planned.plan(), 1U, &proto::Trial::repeat));
  for (const proto::Trial& trial : one_repeat) {
    const Arm arm = resolve_arm(arm_named(experiment, trial.arm()), registry);
    if (job != nullptr) require_fits_job(*job, experiment, trial, arm);
    require_gpus(experiment, trial, arm, job);
  }
  for (const proto::Trial& trial : one_repeat) {
    require_descriptors(trial);
    const Arm arm = resolve_arm(arm_named(experiment, trial.arm()), registry);
    if (experiment.links().emulated()) require_emulable(experiment, trial, arm, planned.machine().cores());
  }
  std::string data = is_exchange(experiment) || experiment.has_replay()
                         ? check_without_model(planned, one_repeat, registry, job)
                         : check_training(experiment, one_repeat, job);
  for (const proto::Trial& trial : one_repeat) {
    const Arm arm = resolve_arm(arm_named(experiment, trial.arm()), registry);
    arm.check(cluster_of(experiment, static_cast<int>(trial.workers())), trial.gradient_bytes());
  }
  if (experiment.links().emulated()) require_emulation_works();
  return data;
}

}  // namespace lockstep
