#include "experiments/emulation/network.h"

#include <array>
#include <sstream>

#include <fmt/core.h>

#include "common/base/text.h"

namespace lockstep {
namespace {

/// The namespace of the switch and the hosts' bridges.
constexpr int kHub = 0;
int space_of(Rank rank) { return rank + 1; }

constexpr int kEthernetHeaderBytes = 14;
constexpr int kTcpIpHeaderBytes = 40;

std::string address_of(Rank rank) { return fmt::format("10.77.{}.{}", rank / 250, rank % 250 + 1); }
std::string mac_of(Rank rank) { return fmt::format("02:00:00:00:{:02x}:{:02x}", rank / 256, rank % 256); }

/// TCP's own clocks and windows do not follow the scale. So nothing is dropped, and it never holds back or resends.
std::vector<Namespaces::Setting> kernel_settings() {
  return {{"ipv4/tcp_slow_start_after_idle", "0"},
          {"ipv4/tcp_early_retrans", "0"},
          {"ipv4/tcp_recovery", "0"},
          {"ipv4/tcp_reordering", "300"},
          {"ipv4/tcp_timestamps", "0"},
          {"ipv4/tcp_autocorking", "0"},
          {"ipv4/tcp_rmem", "4096 16777216 16777216"},
          {"ipv4/tcp_wmem", "4096 4194304 4194304"},
          {"ipv6/conf/default/disable_ipv6", "1"},
          {"bridge/bridge-nf-call-iptables", "0"}};
}

/// Headers are not charged: a scale model's packets are small, and would magnify them.
std::string shape(const std::string& device, double rate, const Shaping& shaping) {
  if (rate == 0) return "";
  const double burst = std::max(rate * shaping.burst.count(), 1.5 * shaping.packet_bytes);
  return fmt::format("qdisc add dev {} root stab overhead -{} tbf rate {:.0f}bit burst {:.0f} limit 1gb\n", device,
                     kEthernetHeaderBytes + kTcpIpHeaderBytes, 8 * rate, burst);
}

std::string configure_rank(Rank rank, int ranks) {
  std::string commands = fmt::format(
      "link set lo up\n"
      "address add {}/16 dev eth0 noprefixroute\n"
      "link set eth0 up\n"
      "route add 10.77.0.0/16 dev eth0 initcwnd 10000 initrwnd 10000 rto_min 20s congctl reno\n",
      address_of(rank));
  // Linux's table of learnt neighbours is shared by all namespaces, and overflows at about 32 of them.
  for (Rank peer = 0; peer < ranks; ++peer) {
    if (peer == rank) continue;
    commands += fmt::format("neighbour add {} lladdr {} dev eth0 nud permanent\n", address_of(peer), mac_of(peer));
  }
  return commands;
}

double slower_of(double rate, double other) { return rate == 0 || other == 0 ? rate + other : std::min(rate, other); }

}  // namespace

Network::Network(const Cluster& cluster, int ranks, const Shaping& shaping)
    : ranks_(ranks), spaces_(ranks + 1, kernel_settings()) {
  // One segment a packet, or the token bucket would cut up larger ones and charge for their headers.
  const std::string sized = fmt::format("mtu {} gso_max_segs 1", shaping.packet_bytes + kTcpIpHeaderBytes);
  const auto add_bridge = [](const std::string& name) {
    return fmt::format("link add name {} up type bridge mcast_snooping 0\n", name);
  };
  std::string wiring = add_bridge("switch");
  std::string queues;
  std::vector<Namespaces::Batch> batches;
  for (Rank rank = 0; rank < ranks; ++rank) {
    const int host = cluster.host_of(rank);
    const bool is_worker = rank < cluster.workers;
    const bool alone = !is_worker || cluster.workers_on(host) == 1;  // then its two links are one
    const std::string bridge = alone ? "switch" : fmt::format("host{}", host);
    if (!alone && rank == cluster.first_on(host)) {
      wiring += add_bridge(bridge) + fmt::format(
                                         "link add name up{0} {1} type veth peer name down{0} {1}\n"
                                         "link set up{0} master host{0} up\n"
                                         "link set down{0} master switch up\n",
                                         host, sized);
      for (const char* end : {"up", "down"}) queues += shape(end + std::to_string(host), shaping.link_rate, shaping);
    }
    wiring += fmt::format(
        "link add name rank{0} {1} type veth peer name eth0 {1} address {2} netns {3}\n"
        "link set rank{0} master {4} up\n",
        rank, sized, mac_of(rank), spaces_.path(space_of(rank)), bridge);
    const double rate = slower_of(is_worker ? shaping.host_link_rate : 0, alone ? shaping.link_rate : 0);
    queues += shape(fmt::format("rank{}", rank), rate, shaping);
    batches.push_back({space_of(rank), "ip", configure_rank(rank, ranks)});
    if (rate > 0) batches.push_back({space_of(rank), "tc", shape("eth0", rate, shaping)});
  }
  spaces_.run({{kHub, "ip", wiring}});
  batches.push_back({kHub, "tc", queues});
  spaces_.run(batches);
}

std::vector<Place> Network::places() const {
  std::vector<Place> places;
  places.reserve(ranks_);
  for (Rank rank = 0; rank < ranks_; ++rank) {
    places.push_back({{"--network", std::to_string(spaces_.descriptor(space_of(rank))), "--address", address_of(rank)},
                      [this, rank] { spaces_.admit_child(space_of(rank)); }});
  }
  return places;
}

Network::Counters Network::counters() const {
  enum Column { kReceivedBytes = 0, kReceivedDropped = 3, kSentDropped = 11, kColumns };
  Counters counters;
  for (const std::string& line : split(spaces_.device_counters(), '\n')) {
    if (!line.starts_with("rank") && !line.starts_with("up")) continue;
    std::istringstream numbers(line.substr(line.find(':') + 1));
    std::array<std::uint64_t, kColumns> columns{};
    for (std::uint64_t& column : columns) numbers >> column;
    if (line.starts_with("rank")) counters.bytes += columns[kReceivedBytes];
    counters.dropped_packets += columns[kReceivedDropped] + columns[kSentDropped];
  }
  return counters;
}

}  // namespace lockstep
