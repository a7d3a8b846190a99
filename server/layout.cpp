#include "server/layout.h"

#include <numeric>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace lockstep::ps {
namespace {

constexpr int kMostServers = 1024;

std::string normalise_servers(const std::string& typed) {
  std::string value = lower_case(trim(typed));
  if (value == "hosts" || value == "workers") return value;
  if (value.find_first_of("0123456789") == std::string::npos) {
    throw InputError(unknown_name("servers", typed, {"hosts", "workers"}) + "; or give a number");
  }
  return std::to_string(parse_count("servers, if not 'hosts' or 'workers',", value, 1, kMostServers));
}

int count_servers(const std::string& value, const Cluster& cluster) {
  if (value == "hosts") return cluster.hosts();
  return value == "workers" ? cluster.workers : std::stoi(value);
}

/// The first worker of every host, then the second of every host, and so on.
std::vector<Rank> spread_over_hosts(int count, const Cluster& cluster) {
  std::vector<Rank> ranks(cluster.workers);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](Rank rank) { return rank % cluster.workers_per_host; });
  ranks.resize(std::min(count, cluster.workers));
  return ranks;
}

/// The share that gives n senders' links and k dedicated servers' the same load (Jiang et al., BytePS, OSDI 2020).
double dedicated_share(double n, double k) {
  if (n == 1) return 0;
  return k >= n ? 1 : 2 * k * (n - 1) / (n * n + k * n - 2 * k);
}

}  // namespace

std::vector<Setting> layout_settings() {
  return {{"servers", "1", "N|hosts|workers", "how many; at most one beside each worker", normalise_servers},
          Setting::choice("placement", "colocated", {"colocated", "dedicated", "both"},
                          "beside workers, or on ranks of their own; with both, servers counts the dedicated ones"),
          Setting::choice("aggregate", "none", {"none", "host"}, "sum inside each host first"),
          Setting::choice("relay", "all", {"all", "first"},
                          "who makes a host's sum: each of its workers a part, or its first worker the whole")};
}

Layout::Layout(const Settings& settings, const Cluster& cluster)
    : cluster_(cluster),
      aggregates_(settings["aggregate"] == "host"),
      first_relays_(settings["relay"] == "first"),
      segment_bytes_(settings.bytes("segment")) {
  const int count = count_servers(settings["servers"], cluster);
  const std::string& placement = settings["placement"];
  // With a server beside every worker, the servers' own places in their hosts already spread the relaying.
  const bool all_serve = placement == "colocated" && count >= cluster.workers;
  if (aggregates_ && !first_relays_ && !all_serve) turns_ = cluster.workers_on(0);
  const auto share_out = [&](std::size_t servers, double share) {
    shares_.insert(shares_.end(), servers * turns_, share / static_cast<double>(servers));
  };

  double remote = placement == "dedicated" ? 1 : 0;
  if (placement == "both") remote = dedicated_share(aggregates_ ? cluster.hosts() : cluster.workers, count);
  if (placement != "dedicated") {
    servers_ = spread_over_hosts(placement == "both" ? cluster.workers : count, cluster);
    share_out(servers_.size(), 1 - remote);
  }
  if (placement != "colocated") {
    for (dedicated_ = 0; dedicated_ < count; ++dedicated_) servers_.push_back(cluster.workers + dedicated_);
    share_out(count, remote);
  }
  chunks_ = Partition(shares_);
  if (aggregates_) return;
  segment_bytes_ = std::clamp(settings.bytes("window") / (2 * servers_.size()), segment_bytes_ / 4, segment_bytes_);
}

std::optional<Rank> Layout::parent(Chunk chunk, Rank rank) const {
  const Rank root = server(chunk);
  if (rank == root || rank >= cluster_.workers) return std::nullopt;
  const int host = cluster_.host_of(rank);
  if (!aggregates_ || host == cluster_.host_of(root)) return root;
  const int place = first_relays_ ? 0 : turns_ > 1 ? chunk : root % cluster_.workers_per_host;
  const Rank relay = cluster_.first_on(host) + place % cluster_.workers_on(host);
  return rank == relay ? root : relay;
}

std::vector<Rank> Layout::children(Chunk chunk, Rank rank) const {
  std::vector<Rank> found;
  for (Rank other = 0; other < cluster_.workers; ++other) {
    if (parent(chunk, other) == rank) found.push_back(other);
  }
  return found;
}

void Layout::publish(Schedule& schedule) const {
  schedule.split(shares_);
  const auto round = [&](bool upward, bool in_host) {
    for (Chunk chunk = 0; chunk < chunks_.parts(); ++chunk) {
      for (Rank rank = 0; rank < cluster_.workers; ++rank) {
        const std::optional<Rank> above = parent(chunk, rank);
        if (!above || (aggregates_ && cluster_.host_of(*above) == cluster_.host_of(rank)) != in_host) continue;
        if (upward) {
          schedule.add(rank, *above, chunk);
        } else {
          schedule.copy(*above, rank, chunk);
        }
      }
    }
    schedule.next_round();
  };
  round(true, true);
  round(true, false);
  round(false, false);
  round(false, true);
}

}  // namespace lockstep::ps
