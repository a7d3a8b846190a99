#include "experiments/predict/loads.h"

#include <array>
#include <map>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep::predict {
namespace {

constexpr std::size_t kMostLoads = 10'000'000;

/// The loads that resources have carried so far, as a tree in which equal pasts are one node.
class Histories {
 public:
  struct Node {
    int earlier = 0;
    int round = 0;
    double moved = 0;
    double added = 0;
  };
  /// Nodes below this are the empty pasts of each Kind.
  static constexpr int kRoots = 3;

  int extend(const Node& next) {
    const Key key{next.earlier, next.moved, next.added};
    if (next.round != nodes_.back().round) {
      this_round_.clear();
      recent_.fill({});
    }
    auto& [recent_key, recent_node] = recent_[next.earlier % recent_.size()];
    if (recent_node != 0 && recent_key == key) return recent_node;
    const auto [entry, fresh] = this_round_.try_emplace(key, static_cast<int>(nodes_.size()));
    if (fresh) nodes_.push_back(next);
    if (nodes_.size() > kMostLoads) throw InputError("its schedule is too irregular to predict at this size");
    recent_key = key;
    return recent_node = entry->second;
  }

  const Node& operator[](int node) const { return nodes_[node]; }

 private:
  using Key = std::tuple<int, double, double>;

  std::vector<Node> nodes_ = std::vector<Node>(kRoots);
  std::map<Key, int> this_round_;
  std::array<std::pair<Key, int>, 16> recent_{};  // neighbours are mostly alike, and this spares them the map
};

class LoadSurvey final : public Schedule {
 public:
  LoadSurvey(const Cluster& cluster, int ranks)
      : Schedule(ranks), workers_(cluster.workers), loads_{.traffic = Traffic(cluster, ranks)} {
    for (Rank rank = 0; rank < ranks; ++rank) host_of_.push_back(cluster.host_of(rank));
    const int hosts = host_of_.back() + 1;
    links_ = add_tallies(Resource::Kind::link, hosts, 2);
    host_links_ = add_tallies(Resource::Kind::host_link, workers_, 2);
    processors_ = add_tallies(Resource::Kind::processor, hosts, 1);
  }

  Loads finish() && {
    close_round();
    std::map<int, int> kept;  // by history
    for (const Tally& tally : tallies_) {
      const auto index = static_cast<int>(loads_.resources.size());
      if (tally.history < Histories::kRoots || !kept.emplace(tally.history, index).second) continue;
      loads_.resources.push_back(tally.resource);
      for (int node = tally.history; node >= Histories::kRoots; node = histories_[node].earlier) {
        loads_.rounds[histories_[node].round].loads.push_back({index, histories_[node].moved, histories_[node].added});
      }
    }
    return std::move(loads_);
  }

 private:
  struct Tally {
    Resource resource;
    int history;
    double moved = 0;
    double added = 0;
  };
  struct Way {
    int crossings = 0;
    int last_round = -1;  ///< in which it crossed
  };

  int add_tallies(Resource::Kind kind, int owners, int directions) {
    const auto first = static_cast<int>(tallies_.size());
    for (int owner = 0; owner < owners; ++owner) {
      tallies_.insert(tallies_.end(), directions, {{kind, owner}, static_cast<int>(kind)});
    }
    return first;
  }

  void take(const Transfer& transfer) override {
    if (std::ssize(loads_.rounds) <= transfer.round) {
      close_round();
      loads_.rounds.resize(transfer.round + 1);
      ways_.resize(chunks().parts());
    }
    const double exact = chunks().share(transfer.chunk);
    if (exact == 0) return;
    loads_.traffic.add(transfer.from, transfer.to, exact);
    const double share = static_cast<float>(exact);  // so that equal chunks are equal to the last bit
    const int from = host_of_[transfer.from];
    const int to = host_of_[transfer.to];
    if (transfer.from < workers_) charge(host_links_ + 2 * transfer.from, share);
    if (transfer.to < workers_) charge(host_links_ + 2 * transfer.to + 1, share);
    charge(processors_ + from, share);
    charge(processors_ + to, share);
    if (transfer.verb == Transfer::Verb::add) tallies_[processors_ + to].added += share;
    if (from == to) return;
    charge(links_ + 2 * from, share);
    charge(links_ + 2 * to + 1, share);
    cross(ways_[transfer.chunk], transfer.round);
  }

  void charge(int tally, double share) {
    if (tallies_[tally].moved == 0) charged_.push_back(tally);
    tallies_[tally].moved += share;
  }

  void cross(Way& way, int round) {
    if (std::exchange(way.last_round, round) == round || ++way.crossings <= most_crossings_) return;
    most_crossings_ = way.crossings;
    loads_.rounds[round].crosses_network = true;
  }

  void close_round() {
    const int round = static_cast<int>(loads_.rounds.size()) - 1;
    for (const int index : charged_) {
      Tally& tally = tallies_[index];
      tally.history =
          histories_.extend({tally.history, round, std::exchange(tally.moved, 0), std::exchange(tally.added, 0)});
    }
    charged_.clear();
  }

  int workers_;
  Loads loads_;
  std::vector<int> host_of_;
  std::vector<Tally> tallies_;
  int links_ = 0;  ///< where each kind begins among them
  int host_links_ = 0;
  int processors_ = 0;
  std::vector<int> charged_;  ///< in this round
  Histories histories_;
  std::vector<Way> ways_;  ///< by chunk
  int most_crossings_ = 0;
};

}  // namespace

Loads survey(const Arm& arm, const Cluster& cluster) {
  LoadSurvey survey(cluster, arm.backend.ranks(arm.settings, cluster));
  arm.backend.schedule(survey, cluster, arm.settings);
  const Pacing pacing =
      arm.backend.pacing ? arm.backend.pacing(arm.settings, cluster, survey.chunks(), survey.rounds()) : Pacing();
  Loads loads = std::move(survey).finish();
  loads.pacing = pacing;
  return loads;
}

std::string describe(const Resource& resource, const Cluster& cluster) {
  if (resource.kind == Resource::Kind::host_link) return fmt::format("the host link of worker {}", resource.owner);
  const std::string host = resource.owner < cluster.hosts()
                               ? fmt::format("host {}", resource.owner)
                               : fmt::format("server {}", resource.owner - cluster.hosts());
  return (resource.kind == Resource::Kind::link ? "the link of " : "the copying and summing of ") + host;
}

}  // namespace lockstep::predict
