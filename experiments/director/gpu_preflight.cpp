#include "experiments/director/gpu_preflight.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

void require_enough(std::size_t gpus, const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm) {
  if (trial.workers() <= gpus) return;
  const std::string shortage =
      fmt::format("{} workers need {} GPUs, and this machine has {}", trial.workers(), trial.workers(), gpus);
  if (!experiment.compute().share_gpus()) {
    throw InputError(shortage + "; lower --workers, or add --share-gpus, whose figures say nothing about scaling");
  }
  if (arm.backend.needs_gpus) throw InputError(fmt::format("{} cannot share GPUs: {}", printable(arm.name), shortage));
}

double worker_bytes(const Engine& engine, const proto::Experiment& experiment, const proto::Trial& trial) {
  const auto gradient = static_cast<double>(trial.gradient_bytes());
  if (is_exchange(experiment)) return gradient;
  const std::size_t program = engine.gpu_memory_bytes(graph_of(experiment.work()), static_cast<int>(trial.batch()),
                                                      experiment.compute().precision());
  return static_cast<double>(program) + 4 * gradient;  // with weights, velocity and a backend's copy
}

}  // namespace

void require_gpus(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm) {
  if (!is_on_gpus(experiment)) {
    if (!arm.backend.needs_gpus) return;
    throw InputError(fmt::format("{} needs its workers on GPUs, so not --engine {}", printable(arm.name),
                                 experiment.compute().engine()));
  }
  const auto engine = make_engine(experiment.compute().engine());
  const std::vector<Gpu> gpus = engine->gpus();
  require_enough(gpus.size(), experiment, trial, arm);
  const double each = worker_bytes(*engine, experiment, trial);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    const std::size_t workers = (trial.workers() + gpus.size() - 1 - i) / gpus.size();  // they are dealt in turn
    const double needed = each * static_cast<double>(workers);
    if (needed <= static_cast<double>(gpus[i].memory_bytes)) continue;
    throw InputError(fmt::format("not enough GPU memory: {} would need about {}, and {} has {}; lower {}",
                                 counted(workers, "worker"), format_bytes(static_cast<std::uint64_t>(needed)),
                                 gpus[i].name(), format_bytes(gpus[i].memory_bytes),
                                 is_exchange(experiment) ? "--bytes" : "--batch or --image-size"));
  }
}

}  // namespace lockstep
