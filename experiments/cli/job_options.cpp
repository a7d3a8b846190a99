#include "experiments/cli/job_options.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "experiments/cli/interpret.h"
#include "experiments/cluster/addresses.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

bool groups_workers(const Options& options) { return options.has("--workers-per-host") || options.has("--cluster"); }

}  // namespace

void read_hosts(const Options& options, const JobLayout* job, proto::Experiment& experiment) {
  experiment.set_interface(options.path("--interface"));
  if (job == nullptr) {
    // One machine's ranks use its loopback, but a mistake should show before the job script is written.
    if (options.has("--interface")) chosen_interfaces(own_interfaces(), experiment.interface(), "this machine");
    return;
  }
  if (experiment.links().emulated()) {
    throw InputError(fmt::format(
        "links cannot be emulated between ranks that {} started: run without it, or add --no-emulate if they are real",
        job->launcher()));
  }
  if (!groups_workers(options)) experiment.set_workers_per_host(job->workers_per_host());
}

std::set<std::uint32_t> usual_workers(const JobLayout& job, const proto::Experiment& experiment, Registry& registry) {
  const bool needs_gpus = is_on_gpus(experiment) && !experiment.compute().share_gpus();
  const auto all_fit = [&](int workers) {
    return std::ranges::all_of(experiment.arms(), [&](const proto::Arm& stored) {
      const Arm arm = resolve_arm(stored, registry);
      return arm.backend.ranks(arm.settings, cluster_of(experiment, workers)) <= job.size();
    });
  };
  int most = std::clamp<int>(needs_gpus ? job.ranks_with_own_gpus() : job.size(), 1, kMostWorkers);
  while (most > 1 && !all_fit(most)) --most;
  const int least = is_exchange(experiment) ? 2 : 1;  // a lack of ranks is refused later
  std::set<std::uint32_t> counts{static_cast<std::uint32_t>(std::max(most, least))};
  for (int count = least; count < most && !is_train(experiment); count *= 2) counts.insert(count);
  return counts;
}

void require_even_hosts(const Options& options, const JobLayout& job, const proto::Experiment& experiment) {
  const auto misplaced = job.first_misplaced(cluster_of(experiment, static_cast<int>(*experiment.workers().rbegin())));
  if (!misplaced || groups_workers(options)) return;
  throw InputError(fmt::format(
      "topologies and byte counts need the workers to fill one host after another, and rank {} (on {}) is out of "
      "place: {}; or give --workers-per-host, and the rows are marked",
      *misplaced, job.survey(*misplaced).machine().host(), kEvenHostsAdvice));
}

}  // namespace lockstep
