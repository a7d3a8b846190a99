#include "experiments/predict/simulator.h"

#include <cmath>
#include <queue>

#include <fmt/core.h>

#include "common/base/error.h"

namespace lockstep::predict {
namespace {

/// About a second's work.
constexpr double kMostVisits = 5e7;

double seconds_at(double bytes, double rate) { return rate > 0 ? bytes / rate : 0; }

double seconds_a_byte(const Load& load, Resource::Kind kind, const Hardware& hardware) {
  if (kind == Resource::Kind::processor) {
    return seconds_at(load.moved, hardware.copy_rate) + seconds_at(load.added, hardware.sum_rate);
  }
  return seconds_at(load.moved, kind == Resource::Kind::link ? hardware.link_rate : hardware.host_link_rate);
}

}  // namespace

Simulator::Simulator(const Loads& loads, const Hardware& hardware, std::span<const Bucket> buckets, Wire wire)
    : loads_(loads) {
  std::vector<std::size_t> phases{0};
  double visits_a_piece = 0;
  for (int index = 0; const Round& round : loads.rounds) {
    if (std::ranges::count(loads.pacing.barriers, index++) > 0) phases.push_back(stages_.size());
    if (round.loads.empty()) continue;
    Stage& stage = stages_.emplace_back();
    stage.latency_s = round.crosses_network ? hardware.latency_s : hardware.host_latency_s;
    for (const Load& load : round.loads) {
      const double cost = seconds_a_byte(load, loads.resources[load.resource].kind, hardware);
      if (cost > 0) stage.costs.push_back({load.resource, cost});
    }
    visits_a_piece += static_cast<double>(stage.costs.size() + 2);
  }
  phases.push_back(stages_.size());

  double all_pieces = 0;
  for (const Bucket& bucket : buckets) {
    const auto elements = static_cast<double>(bucket.range.count);
    const double most = loads.pacing.piece_bytes / sizeof(float);
    const double pieces = most > 0 ? std::max(1.0, std::ceil(elements / most)) : 1;
    const double bytes = elements * static_cast<double>(element_bytes(wire));
    all_pieces += pieces;
    bytes_ += bytes;
    for (std::size_t phase = 1; phase < phases.size(); ++phase) {
      if (phases[phase - 1] == phases[phase]) continue;
      batches_.push_back(
          {bucket.index, static_cast<std::size_t>(pieces), bytes / pieces, phases[phase - 1], phases[phase]});
    }
  }
  if (all_pieces * visits_a_piece > kMostVisits) {
    throw InputError(fmt::format("{:.0f} pieces through {} rounds are too many to simulate; raise segment or bucket",
                                 all_pieces, stages_.size()));
  }
}

std::vector<double> Simulator::run(std::span<const double> released) const {
  std::vector<double> landed(released.begin(), released.end());
  if (loads_.pacing.barriers.empty()) {
    run_together(batches_, 0, released, landed);
    return landed;
  }
  double start = 0;
  for (const Batch& batch : batches_) {
    run_together({&batch, 1}, start, released, landed);
    start = landed[batch.bucket];
  }
  return landed;
}

void Simulator::run_together(std::span<const Batch> batches, double start, std::span<const double> released,
                             std::vector<double>& landed) const {
  struct Piece {
    double time;  // at which it comes to this stage
    std::size_t number;
    const Batch* batch;
    std::size_t stage;

    bool operator<(const Piece& other) const { return std::pair(time, number) > std::pair(other.time, other.number); }
  };
  std::priority_queue<Piece> under_way;
  std::vector<double> free_at(loads_.resources.size());
  auto next = batches.begin();
  std::size_t taken = 0;  // of its pieces
  std::size_t admitted = 0;
  const auto admit = [&](double now) {
    if (next == batches.end()) return false;
    under_way.push({std::max(now, released[next->bucket]), admitted++, &*next, next->first_stage});
    if (++taken < next->pieces) return true;
    ++next;
    taken = 0;
    return true;
  };

  while (admitted < loads_.pacing.pieces_under_way && admit(start)) continue;
  while (!under_way.empty()) {
    Piece piece = under_way.top();
    under_way.pop();
    if (piece.stage == piece.batch->end_stage) {
      landed[piece.batch->bucket] = piece.time;
      admit(piece.time);
      continue;
    }
    const Stage& stage = stages_[piece.stage++];
    double end = piece.time;
    for (const auto& [resource, cost] : stage.costs) {
      free_at[resource] = std::max(free_at[resource], piece.time) + cost * piece.batch->piece_bytes;
      end = std::max(end, free_at[resource]);
    }
    piece.time = end + stage.latency_s;
    under_way.push(piece);
  }
}

Simulator::Bottleneck Simulator::bottleneck() const {
  std::vector<double> busy_s(loads_.resources.size());
  for (const Stage& stage : stages_) {
    for (const auto& [resource, cost] : stage.costs) busy_s[resource] += cost * bytes_;
  }
  constexpr double kRounding = 1e-6;  // of equals, the first is named
  Bottleneck busiest;
  for (std::size_t index = 0; index < busy_s.size(); ++index) {
    if (busy_s[index] > busiest.busy_s * (1 + kRounding)) busiest = {&loads_.resources[index], busy_s[index]};
  }
  return busiest;
}

double Simulator::latency_s() const {
  double total = 0;
  double longest = 0;
  for (const Batch& batch : batches_) {
    double once = 0;
    for (std::size_t stage = batch.first_stage; stage < batch.end_stage; ++stage) once += stages_[stage].latency_s;
    longest = std::max(longest, once);
    total += once * static_cast<double>(batch.pieces) / static_cast<double>(loads_.pacing.pieces_under_way);
  }
  return std::max(total, longest);
}

}  // namespace lockstep::predict
