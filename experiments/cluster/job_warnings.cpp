#include "experiments/cluster/job_warnings.h"

#include <set>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cluster/addresses.h"
#include "experiments/job/trial_ranks.h"

namespace lockstep {
namespace {

/// Whether a list in NCCL's syntax leaves a library no choice but the rank's own interface.
bool allows_only(const std::string& list, const proto::Survey& survey, const std::string& interface) try {
  const InterfaceList parsed = parse_interface_list(list);
  return std::ranges::all_of(survey.interfaces(), [&](const proto::Survey::Interface& each) {
    return is_loopback(each.address()) || parsed.place_of(each.name()).has_value() == (each.name() == interface);
  });
} catch (const InputError&) {
  return false;
}

std::optional<std::string> detour_of(const JobLayout& job, Rank rank, const std::string& backend) {
  const proto::Survey& survey = job.survey(rank);
  const auto overrides = [&](const std::string& name) { return fmt::format("rank {} has {} set", rank, name); };
  if (backend == "mpi") {
    for (const char* name : {"OMPI_MCA_btl", "OMPI_MCA_pml", "OMPI_MCA_btl_tcp_if_exclude"}) {
      if (variable_of(survey, name)) return overrides(name);
    }
  }
  if (job.hosts() == 1 || (backend != "mpi" && backend != "nccl")) return std::nullopt;
  const std::string name = backend == "mpi" ? "OMPI_MCA_btl_tcp_if_include" : "NCCL_SOCKET_IFNAME";
  const auto list = variable_of(survey, name);
  if (list && !allows_only(*list, survey, job.placements()[rank].interface())) return overrides(name);
  // NCCL_IB_DISABLE does not bind a network plug-in, such as that for EFA.
  if (backend == "nccl" && survey.has_rdma() && lower_case(variable_of(survey, "NCCL_NET").value_or("")) != "socket") {
    return fmt::format("rank {} has an RDMA device, which NCCL prefers unless NCCL_NET=Socket", rank);
  }
  return std::nullopt;
}

/// A Cluster gives each dedicated server a host of its own.
bool layout_differs(const JobLayout& job, const proto::Trial& trial, const Cluster& cluster) {
  if (job.hosts() == 1) return false;  // the report then says that the workers were only grouped
  return job.first_misplaced(cluster) || std::ranges::any_of(job.shares_of(trial), [](const HostShare& share) {
           return share.servers > 0 && share.workers + share.servers > 1;
         });
}

bool hardware_differs(const JobLayout& job, int workers) {
  std::set<std::string> kinds;
  for (Rank rank = 0; rank < workers; ++rank) {
    kinds.insert(job.survey(rank).machine().processor() + "\n" + job.gpu_of(rank).value_or(Gpu()).model);
  }
  return kinds.size() > 1;
}

}  // namespace

std::optional<std::string> variable_of(const proto::Survey& survey, const std::string& name) {
  for (const std::string& variable : survey.machine().variables()) {
    if (variable.starts_with(name + "=")) return variable.substr(name.size() + 1);
  }
  return std::nullopt;
}

bool is_pinned(const proto::Survey& survey, int threads) {
  return survey.processors_size() <= threads && std::cmp_less(survey.processors_size(), survey.online_processors());
}

std::optional<std::string> other_network(const JobLayout& job, const std::string& backend) {
  for (Rank rank = 0; rank < job.size(); ++rank) {
    if (auto detour = detour_of(job, rank, backend)) return detour;
  }
  return std::nullopt;
}

std::vector<std::string> job_warnings(const JobLayout& job, const proto::Experiment& experiment,
                                      const proto::Trial& trial, const Cluster& cluster, const std::string& backend) {
  const auto threads = static_cast<int>(experiment.compute().threads());
  const auto pinned = [&](Rank rank) { return is_pinned(job.survey(rank), rank < cluster.workers ? threads : 1); };
  std::vector<std::string> warnings;
  if (job.is_oversubscribed(trial, threads)) warnings.emplace_back("oversubscribed");
  if (std::ranges::any_of(cast_of(trial, job.size()), pinned)) warnings.emplace_back("pinned");
  if (layout_differs(job, trial, cluster)) warnings.emplace_back("layout-differs");
  if (hardware_differs(job, cluster.workers)) warnings.emplace_back("mixed-hardware");
  if (ranks_of(trial) > 1 && other_network(job, backend)) warnings.emplace_back("other-network");
  return warnings;
}

}  // namespace lockstep
