#include "allreduce/executor.h"

#include <map>

#include <fmt/core.h>

#include "allreduce/itinerary.h"
#include "common/base/error.h"
#include "common/base/units.h"
#include "common/device/host_math.h"
#include "common/exchange/protocol.h"
#include "common/staging/staging.h"
#include "common/wire/codec.h"

namespace lockstep {
namespace {

// Buckets are cut into slabs, and the schedule runs once on each, so that no chunk is larger than a segment. Several
// slabs are under way at once: one is summed while another is sent. Together the two bound a rank's memory.
constexpr double kLargestSlab = 8 * kMiB;  // unless one segment is larger
constexpr std::size_t kFewestSlabsUnderWay = 4;
constexpr std::size_t kMostSegmentsUnderWay = 32;

Pacing pace(const Settings& settings, const Cluster& /*cluster*/, const Partition& partition, int rounds) {
  double segments = std::max(1.0, kLargestSlab / static_cast<double>(settings.bytes("segment")));
  for (Chunk chunk = 0; chunk < partition.parts(); ++chunk) segments = std::min(segments, 1 / partition.share(chunk));
  // A deep schedule of few chunks, such as a tree, needs more slabs to keep all its levels busy.
  const std::size_t deep = std::min(2 * static_cast<std::size_t>(rounds), kMostSegmentsUnderWay) / partition.parts();
  return {segments * static_cast<double>(segment_elements(settings) * sizeof(float)),
          std::max(kFewestSlabsUnderWay, deep)};
}

struct Slab {
  Range range;
  const Bucket* bucket;
  int unfinished_chunks = 0;
};

/// One chunk of one slab, on its way through this rank's actions.
struct Strand {
  Range range;
  Buffer<float> values;  ///< on the host; empty unless it is under way
  std::size_t next_action = 0;
  int sends_out = 0;  ///< that still read `values`
};

class Executor final : public Protocol {
 public:
  Executor(const Topology& topology, const ExchangeContext& context, Port& port)
      : port_(port),
        arenas_(context.arenas),
        workers_(context.cluster.workers),
        timeline_(context.meter.timeline()),
        itinerary_(topology, context.cluster, context.rank()),
        pacing_(pace(context.settings, context.cluster, itinerary_.chunks(), itinerary_.rounds())),
        unfinished_slabs_(context.buckets.size()),
        staging_(context.device, plan(context), (pacing_.pieces_under_way + 1) * chunks(), timeline_),
        codec_(context.settings.wire(), staging_.pool(), timeline_),
        optimizer_(context.device, context.rule, arenas_.weights.size(), arenas_.carried, context.deadline()),
        download_(context.device.make_stream()),
        upload_(context.device.make_stream()) {}

  [[nodiscard]] std::vector<Rank> peers() const override { return itinerary_.peers(); }

  void begin(Step step, const Bucket& bucket) override {
    if (bucket.index == 0) started_ = ready_ = 0;
    step_ = step;
    for (; ready_ < slabs_.size() && slabs_[ready_].bucket->index == bucket.index; ++ready_) {
      ++unfinished_slabs_[bucket.index];
    }
    if (unfinished_slabs_[bucket.index] == 0) port_.land(bucket);
    start_slabs();
  }

  Bytes place(Rank from, const Tag& tag, std::size_t bytes) override {
    const Strand& strand = checked_strand(from, tag, bytes);
    const auto& actions = itinerary_.actions(static_cast<Chunk>(tag.chunk));
    if (tag.step == step_ && !strand.values.empty() && strand.sends_out == 0 && !codec_.narrows()) {
      const Itinerary::Action& due = actions[strand.next_action];
      if (due.kind == Itinerary::Action::Kind::copy && due.peer == from && due.round == tag.round) {
        return strand.values.as<std::byte>();
      }
    }
    return staging_.pool().lease<std::byte>(bytes);
  }

  void received(Rank from, const Tag& tag, Bytes payload) override {
    checked_strand(from, tag, payload.size());
    arrived_.emplace(std::pair(tag, from), std::move(payload));
    advance(tag.piece, tag.chunk);
  }

  void sent(Rank /*to*/, const Tag& tag) override {
    --strand_at(tag.piece, tag.chunk).sends_out;
    advance(tag.piece, tag.chunk);
  }

 private:
  [[nodiscard]] std::size_t chunks() const { return itinerary_.chunks().parts(); }
  Strand& strand_at(std::size_t slab, std::size_t chunk) { return strands_[slab * chunks() + chunk]; }

  /// Cuts the buckets into slabs and strands, and returns the length of the longest strand.
  std::size_t plan(const ExchangeContext& context) {
    const Partition& partition = itinerary_.chunks();
    const auto most = static_cast<std::size_t>(pacing_.piece_bytes / sizeof(float));
    std::size_t longest = 0;
    for (const Bucket& bucket : context.buckets) {
      // In multiples of the chunk count, so that every rank sends the same bytes.
      for (const Range slab : cut_evenly(bucket.range, most - most % chunks(), chunks())) {
        slabs_.push_back({slab, &bucket});
        for (Chunk chunk = 0; chunk < partition.parts(); ++chunk) {
          longest = std::max(longest, strands_.emplace_back(partition.part(slab, chunk)).range.count);
        }
      }
    }
    return longest;
  }

  const Strand& checked_strand(Rank from, const Tag& tag, std::size_t bytes) {
    if (tag.piece >= slabs_.size() || tag.chunk >= chunks() ||
        bytes != codec_.payload_bytes(strand_at(tag.piece, tag.chunk).range.count)) {
      throw RunError(fmt::format("rank {} sent a chunk that is not in the schedule", from));
    }
    return strand_at(tag.piece, tag.chunk);
  }

  void start_slabs() {
    for (; started_ < ready_ && under_way_ < pacing_.pieces_under_way; ++started_, ++under_way_) {
      for (std::uint32_t chunk = 0; chunk < chunks(); ++chunk) start(started_, chunk);
    }
  }

  void start(std::uint32_t slab, std::uint32_t chunk) {
    const std::span<float> gradients = strand_at(slab, chunk).range.of(arenas_.gradients);
    if (gradients.empty()) return;
    ++slabs_[slab].unfinished_chunks;
    if (codec_.narrows()) download_->scale(gradients, gradients, codec_.scale_before(workers_));
    port_.after(*download_, [this, slab, chunk, values = staging_.to_host(*download_, gradients)] {
      strand_at(slab, chunk).values = values;
      advance(slab, chunk);
    });
  }

  /// Takes every action on this strand that is possible now.
  void advance(std::uint32_t slab, std::uint32_t chunk) {
    Strand& strand = strand_at(slab, chunk);
    if (strand.values.empty()) return;
    const auto& actions = itinerary_.actions(static_cast<Chunk>(chunk));
    for (; strand.next_action < actions.size(); ++strand.next_action) {
      const Itinerary::Action& action = actions[strand.next_action];
      const Tag tag{step_, slab, chunk, action.round};
      if (action.kind == Itinerary::Action::Kind::send) {
        ++strand.sends_out;
        port_.send(action.peer, tag, round_and_encode(strand));
        continue;
      }
      if (strand.sends_out > 0) return;
      const auto message = arrived_.extract({tag, action.peer});
      if (!message) return;
      if (action.kind == Itinerary::Action::Kind::add) {
        const Buffer<float> addend = codec_.decode(message.mapped());
        timed(timeline_, {"sums", "sum", addend.size_bytes()}, nullptr,
              [&] { host_math::add(strand.values.span(), addend.span()); });
      } else {
        codec_.decode_into(strand.values.span(), message.mapped());
      }
    }
    if (strand.sends_out > 0) return;
    if (actions.empty() || actions.back().kind == Itinerary::Action::Kind::add) round_and_encode(strand);
    update(slab, strand);
  }

  /// The owner keeps what the others get, or replicas would drift apart on a narrow wire.
  Bytes round_and_encode(Strand& strand) {
    Bytes payload = codec_.encode(strand.values);
    codec_.decode_into(strand.values.span(), payload);
    return payload;
  }

  void update(std::uint32_t slab, Strand& strand) {
    const std::span<float> sum = strand.range.of(arenas_.gradients);
    staging_.to_device(*upload_, sum, std::exchange(strand.values, {}));
    strand.next_action = 0;
    timed(timeline_, {"updates", "update", sum.size_bytes()}, upload_.get(), [&] {
      optimizer_.apply(*upload_, step_, {strand.range.offset, strand.range.offset}, strand.range.of(arenas_.weights),
                       sum, codec_.scale_after(workers_));
    });
    if (--slabs_[slab].unfinished_chunks > 0) return;
    port_.after(*upload_, [this, &bucket = *slabs_[slab].bucket] {
      --under_way_;
      if (--unfinished_slabs_[bucket.index] == 0) port_.land(bucket);
      start_slabs();
    });
  }

  Port& port_;
  Arenas& arenas_;
  int workers_;
  Timeline* timeline_;
  Itinerary itinerary_;
  Pacing pacing_;
  std::vector<Slab> slabs_;
  std::vector<Strand> strands_;
  std::vector<int> unfinished_slabs_;  ///< by bucket

  Step step_ = 0;
  std::uint32_t ready_ = 0;    ///< slabs of this step whose gradients are
  std::uint32_t started_ = 0;  ///< of those
  std::size_t under_way_ = 0;
  std::multimap<std::pair<Tag, Rank>, Bytes> arrived_;  ///< and not yet due

  Staging staging_;
  Codec codec_;
  Optimizer optimizer_;
  std::unique_ptr<Stream> download_;
  std::unique_ptr<Stream> upload_;
};

}  // namespace

Backend schedule_backend(const std::string& name, const std::string& summary, const Topology& topology) {
  return {
      .name = name,
      .summary = summary,
      .settings = protocol_settings("tcp"),
      .create =
          [topology](const ExchangeContext& context) {
            return run_protocol(context,
                                [&](Port& port) { return std::make_unique<Executor>(topology, context, port); });
          },
      .schedule = [topology](Schedule& sink, const Cluster& cluster, const Settings&) { topology(sink, cluster); },
      .narrows = true,
      .pacing = pace,
  };
}

}  // namespace lockstep
