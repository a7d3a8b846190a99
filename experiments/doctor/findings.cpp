#include "experiments/doctor/findings.h"

#include <set>

#include <fmt/core.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cluster/addresses.h"
#include "experiments/cluster/job_warnings.h"
#include "experiments/report/format.h"
#include "experiments/report/text_table.h"

namespace lockstep {
namespace {

std::string versions_of(const proto::Survey& survey) {
  std::vector<std::string> versions;
  for (const auto& library : survey.libraries()) versions.push_back(library.first + " " + library.second);
  std::ranges::sort(versions);
  return join(versions, ", ");
}

std::string rank_and_host(const JobLayout& job, Rank rank) {
  return fmt::format("{} (rank {})", job.survey(rank).machine().host(), rank);
}

template <class Holds>
std::optional<Rank> first_rank_where(const JobLayout& job, const Holds& holds) {
  for (Rank rank = 0; rank < job.size(); ++rank) {
    if (holds(job.survey(rank))) return rank;
  }
  return std::nullopt;
}

void advise_on_processors(const JobLayout& job, std::vector<std::string>& advice) {
  const int threads = job.fair_threads(job.size());
  if (const auto rank = first_rank_where(job, [&](const auto& survey) { return is_pinned(survey, threads); })) {
    advice.push_back(fmt::format(
        "Rank {} is bound to {}, where the exchange competes with the compute. Unbind it (mpirun --bind-to none, srun "
        "--cpu-bind=none), or give it more cores than --threads.",
        *rank, counted(job.survey(*rank).processors_size(), "core")));
  }
  proto::Trial everyone;
  everyone.set_workers(job.size());
  if (job.is_oversubscribed(everyone, 1))
    advice.emplace_back("The ranks outnumber their cores. Start fewer on each host.");
  if (const int own = job.ranks_with_own_gpus(); own > 0 && own < job.size()) {
    advice.push_back(
        fmt::format("Rank {} has no GPU of its own, so at most {} can run on GPUs.", own, counted(own, "worker")));
  }
}

void advise_on_network(const JobLayout& job, std::vector<std::string>& advice) {
  for (const char* backend : {"nccl", "mpi"}) {
    const auto why = other_network(job, backend);
    if (!why || job.survey(0).obstacles().contains(backend)) continue;
    advice.push_back(fmt::format("{} may not use the same network as the other backends, because {}.", backend, *why));
  }
  if (job.hosts() == 1) return;
  if (const auto rank = job.first_misplaced({job.size(), job.workers_per_host()})) {
    advice.push_back(fmt::format("Rank {} is out of place for a worker: {}.", *rank, kEvenHostsAdvice));
  }
  std::set<std::string> others;
  for (const auto& interface : job.survey(0).interfaces()) {
    if (!is_loopback(interface.address()) && interface.name() != job.placements()[0].interface())
      others.insert(interface.name());
  }
  if (others.empty()) return;
  advice.push_back(fmt::format("Rank 0 also has {}. If that is the faster network, choose it with --interface.",
                               format_list({others.begin(), others.end()})));
}

void advise_on_installation(const JobLayout& job, std::vector<std::string>& advice) {
  const std::string versions = versions_of(job.survey(0));
  if (const auto rank = first_rank_where(job, [&](const auto& survey) { return versions_of(survey) != versions; })) {
    advice.push_back(
        fmt::format("{} has other libraries than rank 0. Install the same everywhere.", rank_and_host(job, *rank)));
  }
  const auto is_cramped = [](const proto::Survey& survey) { return survey.shared_memory_bytes() < 256 * kMiB; };
  if (const auto rank = first_rank_where(job, is_cramped)) {
    advice.push_back(
        fmt::format("{} has {} free in /dev/shm, which nccl and mpi may outgrow; shm does not use it. In Docker, add "
                    "--shm-size=1g.",
                    rank_and_host(job, *rank), format_bytes(job.survey(*rank).shared_memory_bytes())));
  }
}

}  // namespace

std::string format_ranks(const JobLayout& job) {
  TextTable table({{"", "rank"},
                   {"", "host", true},
                   {"", "cores"},
                   {"", "mask", true},
                   {"", "GPU", true},
                   {"", "interface", true},
                   {"shared", "memory"},
                   {"", "libraries", true}});
  const proto::Job described = job.describe();
  for (const proto::Job::Member& member : described.members()) {
    table.add({std::to_string(member.rank()), member.machine().host(), std::to_string(member.machine().cores()),
               member.affinity(), member.gpu().empty() ? "none" : member.gpu(),
               member.interface() + " " + member.address(), format_bytes(member.shared_memory_bytes()),
               versions_of(job.survey(static_cast<Rank>(member.rank())))});
  }
  return table.format();
}

std::vector<proto::Link> links_to_measure(const JobLayout& job) {
  constexpr int kFewHosts = 4;
  std::vector<proto::Link> links;
  for (int from = 0; from < job.hosts(); ++from) {
    for (int hop = 1; hop < (job.hosts() <= kFewHosts ? job.hosts() : 2); ++hop) {
      proto::Link& link = links.emplace_back();
      link.set_from(job.first_on(from));
      link.set_to(job.first_on((from + hop) % job.hosts()));
    }
  }
  return links;
}

std::string format_links(const JobLayout& job, const std::vector<proto::Link>& measured) {
  TextTable table({{"", "from", true}, {"", "to", true}, {"", "bandwidth"}, {"", "latency"}});
  for (const proto::Link& link : measured) {
    const double bits = std::stod(fmt::format("{:.2e}", 8 * link.rate()));  // three digits are all that it deserves
    table.add({rank_and_host(job, static_cast<Rank>(link.from())), rank_and_host(job, static_cast<Rank>(link.to())),
               format_rate(bits / 8), format_figure(1e6 * link.latency_s()) + " µs"});
  }
  return "Measured between hosts, one TCP connection at a time; latency is half the median round trip.\n" +
         table.format();
}

std::vector<std::string> advice_on(const JobLayout& job) {
  std::vector<std::string> advice;
  advise_on_processors(job, advice);
  advise_on_network(job, advice);
  advise_on_installation(job, advice);
  return advice;
}

}  // namespace lockstep
