#include "experiments/cluster/launch.h"

#include <sys/socket.h>
#include <unistd.h>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/base/text.h"
#include "experiments/cluster/addresses.h"
#include "experiments/cluster/node_list.h"

namespace lockstep {
namespace {

constexpr int kLastPort = 65535;
/// Ports of our own choice lie below those that Linux hands out.
constexpr int kFirstOwnPort = 20000;
constexpr int kOwnPorts = 9000;

/// Options and variables together: their names cannot clash.
class LaunchReader {
 public:
  LaunchReader(TypedOptions options, const Variables& variables) : values_(std::move(options)) {
    for (const auto& [name, value] : variables) {
      if (!trim(value).empty()) values_.emplace(name, value);
    }
  }

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] std::string text(const std::string& name) const {
    return has(name) ? std::string(trim(values_.at(name))) : "";
  }
  [[nodiscard]] std::optional<int> number(const std::string& name, int least, int most) const {
    return has(name) ? std::optional<int>(parse_count(name, text(name), least, most)) : std::nullopt;
  }

  [[nodiscard]] Launch family(const std::string& launcher, const std::string& rank, const std::string& size,
                              const std::string& local_rank = "", const std::string& local_size = "") const {
    if (!has(size)) throw InputError(fmt::format("{} needs {} beside it", rank, size));
    Launch launch{.launcher = launcher, .world_size = *number(size, 1, kLargestWorld), .size_from = size};
    launch.rank = *number(rank, 0, launch.world_size - 1);
    launch.local_rank = number(local_rank, 0, kLargestWorld - 1);
    launch.on_one_host = launch.world_size == 1 || number(local_size, 1, kLargestWorld) == launch.world_size;
    return launch;
  }

 private:
  Variables values_;
};

Launch under_torchrun(const LaunchReader& given) {
  Launch launch = given.family("torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE");
  launch.shares_log = launch.local_rank > 0;
  launch.job_name = join({given.text("TORCHELASTIC_RUN_ID"), given.text("TORCHELASTIC_RESTART_COUNT"),
                          given.text("MASTER_ADDR"), given.text("MASTER_PORT")},
                         " ");
  launch.host = given.text("MASTER_ADDR");
  const int taken = given.number("MASTER_PORT", 1, kLastPort).value_or(kFirstOwnPort);  // by torchrun's agent
  launch.port = taken < kLastPort ? taken + 1 : taken - 1;
  return launch;
}

Launch under_open_mpi(const LaunchReader& given) {
  Launch launch = given.family(kOpenMpi, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                               "OMPI_COMM_WORLD_LOCAL_SIZE");
  launch.shares_log = launch.rank > 0;
  launch.job_name = given.text("PMIX_NAMESPACE") + " " + given.text("OMPI_MCA_orte_hnp_uri");
  return launch;
}

Launch under_mpich(const LaunchReader& given) {
  Launch launch = given.family("MPICH", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS");
  launch.shares_log = launch.rank > 0;
  launch.job_name = given.text("SLURM_JOB_ID");
  // It does not name its jobs, but one process serves all the ranks of a host, at the other end of this socket.
  ucred proxy{};
  socklen_t size = sizeof proxy;
  const int socket = given.number("PMI_FD", 0, INT32_MAX).value_or(-1);
  if (launch.on_one_host && getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &proxy, &size) == 0) {
    launch.job_name += fmt::format(" {}", proxy.pid);
  }
  return launch;
}

std::optional<Launch> under_srun(const LaunchReader& given) {
  Launch launch = given.family("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID");
  if (!given.has("SLURM_STEP_NODELIST")) throw InputError("SLURM_STEP_NUM_TASKS needs SLURM_STEP_NODELIST beside it");
  const std::vector<std::string> nodes = parse_node_list(given.text("SLURM_STEP_NODELIST"));
  // An interactive shell is a machine to start ranks on. The tasks of an srun within it have no terminal.
  const bool is_shell = given.has("SLURM_PTY_PORT") && launch.rank == 0 && isatty(STDIN_FILENO) != 0;
  if (launch.world_size == 1 || is_shell) return std::nullopt;
  launch.on_one_host = nodes.size() == 1;
  launch.shares_log = launch.rank > 0;
  launch.job_name = given.text("SLURM_JOB_ID") + "." + given.text("SLURM_STEP_ID");
  launch.host = nodes.front();
  const auto number = [&](const char* name) { return std::strtoull(given.text(name).c_str(), nullptr, 10); };
  launch.port = kFirstOwnPort + static_cast<int>((61 * number("SLURM_JOB_ID") + number("SLURM_STEP_ID")) % kOwnPorts);
  return launch;
}

std::optional<Launch> first_family(const LaunchReader& given) {
  if (given.has("--rank")) return given.family("--rank", "--rank", "--world-size");
  if (given.has("--world-size")) {
    if (!given.has("JOB_COMPLETION_INDEX")) throw InputError("--world-size needs --rank beside it");
    return given.family("Kubernetes", "JOB_COMPLETION_INDEX", "--world-size");
  }
  if (given.has("RANK") && given.has("WORLD_SIZE")) return under_torchrun(given);
  if (given.has("OMPI_COMM_WORLD_RANK")) return under_open_mpi(given);
  // A batch script has SLURM_PROCID too, but no step. With --mpi=pmi2, srun sets PMI_RANK as MPICH does.
  const bool in_step = given.has("SLURM_STEP_NUM_TASKS") && given.has("SLURM_PROCID");
  if (given.has("PMI_RANK") && (given.has("MPI_LOCALRANKID") || !in_step)) return under_mpich(given);
  return in_step ? under_srun(given) : std::nullopt;
}

void read_coordinator(const std::string& typed, Launch& launch) {
  const std::vector<std::string> parts = split(typed, ':');
  if (parts.size() != 2 || parts[0].empty() || parts[0].size() > kLongestNodeName) {
    throw InputError("--coordinator is rank 0's name or IPv4 address and a port, as in node1:29400, not " +
                     in_quotes(typed));
  }
  launch.host = lower_case(parts[0]);
  launch.port = static_cast<int>(parse_count("the port of --coordinator", parts[1], 1, kLastPort));
  launch.has_coordinator = true;
  launch.job_name += fmt::format(" {}", launch.port);
}

}  // namespace

Variables own_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    const std::size_t equals = variable.find('=');
    if (equals != std::string::npos) variables.emplace(variable.substr(0, equals), variable.substr(equals + 1));
  }
  return variables;
}

std::optional<Launch> detect_launch(const TypedOptions& options, const Variables& variables) {
  const LaunchReader given(options, variables);
  std::optional<Launch> launch = first_family(given);
  if (!launch) {
    for (const std::string name : {"--coordinator", "--local-rank"}) {
      if (given.has(name)) throw InputError(name + " needs a launcher, or --rank and --world-size");
    }
    return std::nullopt;
  }
  if (given.has("--local-rank")) launch->local_rank = given.number("--local-rank", 0, kLargestWorld - 1);
  if (given.has("--coordinator")) read_coordinator(given.text("--coordinator"), *launch);
  if (launch->host == "localhost") launch->host = kLoopback;
  launch->on_one_host = launch->on_one_host || is_loopback(launch->host);
  return launch;
}

}  // namespace lockstep
