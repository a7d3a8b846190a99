#include "common/schedule/verifier.h"

#include <map>
#include <tuple>
#include <unordered_map>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep {
namespace {

/// Expressions over the workers' contributions. Equal expressions get equal numbers, and a worker's is its rank.
class Terms {
 public:
  using Term = std::int32_t;
  static constexpr Term kNothing = -1;

  explicit Terms(int workers) : workers_(workers), operands_(workers, {kNothing, kNothing}) {}

  Term sum(Term a, Term b) {
    if (a == kNothing || b == kNothing) return std::max(a, b);
    return intern(std::max(a, b), std::min(a, b));  // a + b and b + a are the same bits
  }

  Term rounded(Term term) {
    const bool already = term == kNothing || (term >= workers_ && operands_[term].second == kNothing);
    return already ? term : intern(term, kNothing);
  }

  /// How often each worker's contribution occurs.
  [[nodiscard]] std::vector<int> occurrences(Term term) const {
    constexpr int kMany = 1 << 20;
    std::vector<int> counts(workers_);
    // Operands are older than their result, so from the newest down every term's count is final when it is reached.
    std::map<Term, int, std::greater<>> open{{term, 1}};
    while (!open.empty() && open.begin()->first != kNothing) {
      const auto [newest, count] = *open.begin();
      open.erase(open.begin());
      if (newest < workers_) counts[newest] = count;
      for (const Term operand : {operands_[newest].first, operands_[newest].second}) {
        open[operand] = std::min(open[operand] + count, kMany);
      }
    }
    return counts;
  }

 private:
  Term intern(Term a, Term b) {
    const std::uint64_t key = (static_cast<std::uint64_t>(a) << 32) | static_cast<std::uint32_t>(b);
    const auto [entry, fresh] = known_.try_emplace(key, static_cast<Term>(operands_.size()));
    if (fresh) operands_.emplace_back(a, b);
    return entry->second;
  }

  int workers_;
  std::vector<std::pair<Term, Term>> operands_;
  std::unordered_map<std::uint64_t, Term> known_;
};

class Verifier final : public Schedule {
 public:
  Verifier(int workers, int ranks, Wire wire)
      : Schedule(ranks), workers_(workers), ranks_(ranks), narrows_(wire != Wire::fp32), terms_(workers) {}

  void check_result() {
    end_round();
    for (Chunk chunk = 0; chunk < chunks().parts(); ++chunk) {
      const Terms::Term first = on_the_wire(0, chunk);
      check_contributions(0, chunk);
      for (Rank rank = 1; rank < workers_; ++rank) {
        if (on_the_wire(rank, chunk) == first) continue;
        check_contributions(rank, chunk);
        throw InputError(fmt::format(
            "rank {} sums chunk {} in another order than rank 0, so their weights would differ", rank, chunk));
      }
    }
  }

 private:
  struct Delivery {
    Transfer transfer;
    Terms::Term term;
  };

  void take(const Transfer& transfer) override {
    if (!round_.empty() && round_.back().transfer.round != transfer.round) end_round();
    round_.push_back({transfer, on_the_wire(transfer.from, transfer.chunk)});
  }

  void end_round() {
    for (const auto& [transfer, term] : round_) {
      Terms::Term& target = held(transfer.to, transfer.chunk);
      target = transfer.verb == Transfer::Verb::add ? terms_.sum(target, term) : term;
    }
    round_.clear();
  }

  Terms::Term& held(Rank rank, Chunk chunk) {
    if (held_.empty()) {
      for (Rank r = 0; r < ranks_; ++r) held_.emplace_back(chunks().parts(), r < workers_ ? r : Terms::kNothing);
    }
    return held_[rank][chunk];
  }

  /// As in the executor, a rank rounds its own copy of what it sends, and of the result.
  Terms::Term on_the_wire(Rank rank, Chunk chunk) {
    Terms::Term& term = held(rank, chunk);
    if (narrows_) term = terms_.rounded(term);
    return term;
  }

  void check_contributions(Rank rank, Chunk chunk) {
    const std::vector<int> counts = terms_.occurrences(held(rank, chunk));
    for (Rank source = 0; source < workers_; ++source) {
      if (counts[source] == 1) continue;
      const std::string fault = counts[source] == 0   ? "is missing"
                                : counts[source] == 2 ? "is doubled"
                                                      : fmt::format("occurs {} times", counts[source]);
      throw InputError(fmt::format("on rank {}, in chunk {}, rank {}'s contribution {}", rank, chunk, source, fault));
    }
  }

  int workers_;
  int ranks_;
  bool narrows_;
  Terms terms_;
  std::vector<std::vector<Terms::Term>> held_;
  std::vector<Delivery> round_;
};

}  // namespace

void verify(const Topology& topology, const Cluster& cluster, int ranks, Wire wire) {
  Verifier verifier(cluster.workers, ranks, wire);
  topology(verifier, cluster);
  verifier.check_result();
}

}  // namespace lockstep
