#include "experiments/director/job_preflight.h"

#include <fstream>
#include <set>

#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/job/admission.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

void require_spans_hosts(const Arm& arm, int workers) try {
  if (arm.backend.check) arm.backend.check(arm.settings, {workers, 1}, 0);
} catch (const InputError& error) {
  throw InputError(
      fmt::format("arm {} cannot run on several hosts, as this job needs: {}", in_quotes(arm.name), error.what()));
}

void require_no_obstacle(const JobLayout& job, Rank rank, const std::string& name) {
  const auto& obstacles = job.survey(rank).obstacles();
  if (const auto found = obstacles.find(name); found != obstacles.end()) {
    throw InputError(fmt::format("rank {} (on {}): {}", rank, job.survey(rank).machine().host(), found->second));
  }
}

/// The first arm that needs MPI, if any does.
const proto::Arm* mpi_arm_of(const proto::Experiment& experiment, Registry& registry) {
  const proto::Arm* first = nullptr;
  const auto transport = [](const proto::Arm& arm) {
    return arm.settings().contains("transport") ? arm.settings().at("transport") : "";
  };
  for (const proto::Arm& arm : experiment.arms()) {
    if (!registry.find(arm.backend()).launcher) continue;
    if (first == nullptr) first = &arm;
    if (transport(arm) == transport(*first)) continue;
    throw InputError(fmt::format("MPI starts once in a job, so arms {} and {} cannot differ in their transport",
                                 in_quotes(first->name()), in_quotes(arm.name())));
  }
  return first;
}

bool tunes_nccl(const std::string& variable) {
  constexpr std::array kOfOneJob{"NCCL_DEBUG", "NCCL_COMM_ID=", "NCCL_HOSTID="};
  const auto is_prefix = [&](const char* prefix) { return variable.starts_with(prefix); };
  return is_prefix("NCCL_") && std::ranges::none_of(kOfOneJob, is_prefix);
}

/// What must be the same for both trials of a pair.
proto::Job conditions_of(const proto::Job& job) {
  proto::Job conditions;
  for (const proto::Job::Member& member : job.members()) {
    proto::Job::Member& kept = *conditions.add_members();
    kept.set_interface(member.interface());
    *kept.mutable_libraries() = member.libraries();
    proto::Machine& machine = *kept.mutable_machine();
    machine.set_processor(member.machine().processor());
    machine.set_cores(member.machine().cores());
    *machine.mutable_gpus() = member.machine().gpus();
    std::set<std::string> sorted;
    std::ranges::copy_if(member.machine().variables(), std::inserter(sorted, sorted.end()), tunes_nccl);
    machine.mutable_variables()->Add(sorted.begin(), sorted.end());
  }
  return conditions;
}

}  // namespace

void require_fits_job(const JobLayout& job, const proto::Experiment& experiment, const proto::Trial& trial,
                      const Arm& arm) {
  if (ranks_of(trial) > job.size()) {
    const std::string servers =
        trial.dedicated_servers() > 0 ? " and " + counted(trial.dedicated_servers(), "dedicated server") : "";
    throw InputError(fmt::format("arm {} needs {} ranks for {}{}, and the job has {}: start more, or lower --workers",
                                 in_quotes(arm.name), ranks_of(trial), counted(trial.workers(), "worker"), servers,
                                 job.size()));
  }
  if (arm.backend.launcher && job.launcher() != kOpenMpi) {
    throw InputError(fmt::format("arm {} needs Open MPI's world, so start the job with its mpirun, not with {}",
                                 in_quotes(arm.name), job.launcher()));
  }
  // Whatever --workers-per-host pretends. MPI starts on the idle ranks too.
  const auto workers = static_cast<int>(trial.workers());
  const bool hidden = cluster_of(experiment, workers).hosts() == 1 && job.first_misplaced({workers});
  if (hidden || (arm.backend.launcher && job.hosts() > 1)) require_spans_hosts(arm, std::max(workers, 2));
}

void prepare_crew(Crew& crew, proto::Results& planned, Registry& registry) {
  const proto::Experiment& experiment = planned.experiment();
  const proto::Work& work = experiment.work();
  const proto::Arm* mpi_arm = mpi_arm_of(experiment, registry);
  proto::Errand errand;
  for (const proto::Arm& arm : experiment.arms()) errand.add_backends(arm.backend());
  if (!experiment.has_replay()) errand.add_engines(experiment.compute().engine());
  if (!work.data().empty() && work.data() != "synthetic") errand.add_paths(work.data());
  if (!work.weights().empty()) errand.add_paths(work.weights());
  const JobLayout job = crew.survey(errand);

  for (const proto::Trial& trial : planned.plan()) {
    if (trial.repeat() > 0) break;
    for (const Rank rank : cast_of(trial, job.size())) {
      require_no_obstacle(job, rank, arm_named(experiment, trial.arm()).backend());
      require_no_obstacle(job, rank, work.weights());
      if (std::cmp_greater_equal(rank, trial.workers())) continue;
      require_no_obstacle(job, rank, experiment.compute().engine());
      require_no_obstacle(job, rank, work.data());
    }
  }
  if (mpi_arm != nullptr) crew.start_mpi(*mpi_arm);
  *planned.mutable_job() = job.describe();
}

bool is_shared(Crew& crew, const std::string& folder) {
  struct Marker {
    std::string path;
    ~Marker() { std::remove(path.c_str()); }
  };
  const Marker marker{folder + "/.lockstep-" + fresh_token()};
  std::ofstream(marker.path).close();
  proto::Errand errand;
  errand.add_paths(marker.path);
  return std::ranges::all_of(crew.send_on(errand),
                             [](const proto::Report& report) { return report.survey().obstacles().empty(); });
}

void require_same_job(const proto::Job& before, const proto::Job& now) {
  const auto describe = [](const proto::Job& job) {
    return job.members().empty() ? "no launcher" : "a job of " + counted(job.members_size(), "rank");
  };
  if (before.members_size() != now.members_size()) {
    throw InputError(fmt::format("cannot resume with {} what was started with {}", describe(now), describe(before)));
  }
  if (const auto difference = first_difference(conditions_of(before), conditions_of(now))) {
    throw InputError("cannot resume with other hardware, network or libraries: " + *difference);
  }
}

}  // namespace lockstep
