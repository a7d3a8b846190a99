#include "experiments/rank/survey.h"

#include <unistd.h>

#include <filesystem>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/transport/transport.h"
#include "experiments/cluster/addresses.h"
#include "experiments/machine/machine.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

bool changes_a_library(std::string_view variable) {
  const auto is_prefix = [&](const char* prefix) { return variable.starts_with(prefix); };
  constexpr std::array kRead{"CUDA_VISIBLE_", "DNNL_", "GLIBC_TUNABLES=", "GOMP_",
                             "NCCL_",         "OMP_",  "OMPI_MCA_",       "ONEDNN_"};
  // mpirun's own notes to its ranks, which include a key to the job.
  constexpr std::array kInternal{"OMPI_MCA_orte_", "OMPI_MCA_ess", "OMPI_MCA_pmix", "OMPI_MCA_initial_",
                                 "OMPI_MCA_shmem_RUN"};
  const bool has_token = variable.find("LOCKSTEP_TOKEN=") != std::string_view::npos;  // as mca_base_env_list may
  return std::ranges::any_of(kRead, is_prefix) && std::ranges::none_of(kInternal, is_prefix) && !has_token;
}

void try_named_things(const proto::Errand& errand, Registry& registry, proto::Survey& survey) {
  const auto attempt = [&](const std::string& name, const auto& libraries_of) {
    try {
      const std::map<std::string, std::string> libraries = libraries_of();
      survey.mutable_libraries()->insert(libraries.begin(), libraries.end());
    } catch (const InputError& error) {
      (*survey.mutable_obstacles())[name] = printable(error.what());
    }
  };
  for (const std::string& name : errand.engines()) attempt(name, [&] { return make_engine(name)->library_versions(); });
  for (const std::string& name : errand.backends()) attempt(name, [&] { return registry.find(name).libraries; });
  for (const std::string& path : errand.paths()) {
    std::error_code unreadable;  // opening its folder makes an NFS client look again
    const std::filesystem::directory_iterator listing(std::filesystem::path(path).parent_path(), unreadable);
    if (access(path.c_str(), R_OK) == 0) continue;
    const int cause = errno;
    (*survey.mutable_obstacles())[path] = with_cause("cannot read " + in_quotes(path), cause);
  }
}

}  // namespace

proto::Machine describe_machine() {
  proto::Machine machine;
  machine.set_host(host_name());
  machine.set_processor(processor_name());
  machine.set_cores(usable_cores());
  machine.set_memory_bytes(total_memory_bytes());
  machine.set_system(system_name());
  for (const Gpu& gpu : usable_gpus()) machine.add_gpus(gpu.model);
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (changes_a_library(*entry)) machine.add_variables(printable(*entry));
  }
  return machine;
}

proto::Survey survey_here(const proto::Errand& errand, Registry& registry) {
  proto::Survey survey;
  *survey.mutable_machine() = describe_machine();
  survey.set_kernel_id(kernel_id());
  survey.set_host_id(host_id());
  for (const int processor : allowed_processors()) survey.add_processors(processor);
  survey.set_online_processors(online_processors());
  survey.set_quota(core_quota());
  survey.set_available_memory_bytes(available_memory_bytes());
  survey.set_shared_memory_bytes(shared_memory_bytes());
  for (const Gpu& gpu : usable_gpus()) {
    proto::Survey::Gpu& seen = *survey.add_gpus();
    seen.set_model(gpu.model);
    seen.set_uuid(gpu.uuid);
    seen.set_memory_bytes(gpu.memory_bytes);
  }
  for (const Interface& interface : own_interfaces()) {
    proto::Survey::Interface& seen = *survey.add_interfaces();
    seen.set_name(interface.name);
    seen.set_address(interface.address);
  }
  survey.set_has_rdma(has_rdma());
  (*survey.mutable_libraries())["ZeroMQ"] = zmq_library_version();
  try_named_things(errand, registry, survey);
  return survey;
}

}  // namespace lockstep
