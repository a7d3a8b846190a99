#include "server/node.h"

#include <set>

#include <fmt/core.h>

#include "common/base/error.h"
#include "server/client.h"
#include "server/phases.h"
#include "server/server.h"

namespace lockstep::ps {
namespace {

class Node final : public Protocol {
 public:
  Node(const ExchangeContext& context, const Layout& layout, std::size_t window, Port& port)
      : port_(port),
        arenas_(context.arenas),
        buckets_(context.buckets),
        rank_(context.rank()),
        workers_(context.cluster.workers),
        is_worker_(context.is_worker()),
        duties_(duties_of(context.rank(), layout,
                          map_shards(layout.chunks(), buckets_, layout.segment_bytes() / sizeof(float)))),
        unfinished_(buckets_.size()),
        held_replies_(buckets_.size()),
        staging_(context.device, longest_segment(), window * std::min<std::size_t>(peers().size() + 1, 8),
                 context.meter.timeline()),
        codec_(context.settings.wire(), staging_.pool(), context.meter.timeline()),
        client_(rank_, duties_, window, layout.children(0, layout.server(0)).size()),
        server_(context, duties_, staging_, codec_),
        phases_(context.settings["phases"] == "serial", context.rank(), context.cluster, duties_, buckets_.size()),
        inbound_(context.device.make_stream()),
        outbound_(context.device.make_stream()) {
    for (const Duty& duty : duties_) {
      // No answer comes until the whole bucket has been pushed.
      if (duty.parent && phases_.in_host(*duty.parent)) client_.unbound(*duty.parent);
    }
  }

  [[nodiscard]] std::vector<Rank> peers() const override {
    std::set<Rank> peers;
    for (const Duty& duty : duties_) {
      if (duty.parent) peers.insert(*duty.parent);
      peers.insert(duty.children.begin(), duty.children.end());
    }
    return {peers.begin(), peers.end()};
  }

  void begin(Step step, const Bucket& bucket) override {
    step_ = step;
    has_begun_ = true;
    unfinished_[bucket.index] = 1;
    const auto [first, last] = std::ranges::equal_range(duties_, bucket.index, {}, &Duty::bucket);
    for (const Duty& duty : std::span(first, last)) {
      if (!duty.parent && !duty.serves) continue;
      // The weights, and every message that borrows memory.
      unfinished_[bucket.index] += 1 + duty.children.size() + (duty.parent ? 1 : 0);
      server_.open(duty);
      sum(duty);
    }
    finish_one(bucket.index);
    pump();
  }

  Bytes place(Rank from, const Tag& tag, std::size_t bytes) override {
    const Duty& duty = checked_duty(from, tag, bytes);
    if (from != duty.parent || codec_.narrows()) return staging_.pool().lease<std::byte>(bytes);
    return staging_.landing_for(duty.range.of(arenas_.weights)).as<std::byte>();
  }

  void received(Rank from, const Tag& tag, Bytes payload) override {
    const Duty& duty = checked_duty(from, tag, payload.size());
    if (from == duty.parent) {
      hand_down(duty, payload);
      return;
    }
    server_.take(duty, from, std::move(payload));
    phases_.took_push(duty, from);
    sum(duty);
    pump();
  }

  void sent(Rank /*to*/, const Tag& tag) override { finish_one(duties_[tag.piece].bucket); }

 private:
  struct Reply {
    Rank to;
    Tag tag;
    Bytes weights;
  };

  [[nodiscard]] std::size_t longest_segment() const {
    std::size_t longest = 0;
    for (const Duty& duty : duties_) longest = std::max(longest, duty.range.count);
    return longest;
  }

  const Duty& checked_duty(Rank from, const Tag& tag, std::size_t bytes) const {
    if (tag.piece >= duties_.size() || bytes != codec_.payload_bytes(duties_[tag.piece].range.count) ||
        (has_begun_ && tag.step != step_ && tag.step != step_ + 1)) {
      throw RunError(fmt::format("rank {} sent a segment that is not in the shard map", from));
    }
    return duties_[tag.piece];
  }

  void sum(const Duty& duty) {
    if (!server_.add_what_is_due(duty, *inbound_)) return;
    if (duty.serves) {
      port_.after(*inbound_, [this, &duty, weights = server_.update(step_, duty, *inbound_)] { serve(duty, weights); });
    } else if (duty.children.empty()) {
      client_.offer(duty);
    } else {
      port_.after(*inbound_, [this, &duty] {
        client_.offer(duty);
        pump();
      });
    }
  }

  void pump() {
    client_.pump([this](const Duty& duty) { return phases_.may_push(duty); }, [this](const Duty& duty) { push(duty); });
  }

  void push(const Duty& duty) {
    port_.after(*outbound_, [this, &duty, values = staging_.to_host(*outbound_, duty.range.of(arenas_.gradients))] {
      const float factor = duty.children.empty() ? codec_.scale_before(workers_) : 1;  // a relay's sum is scaled
      port_.send(*duty.parent, {step_, duty.index}, codec_.encode(values, factor));
    });
  }

  void serve(const Duty& duty, std::span<float> weights) {
    if (duty.children.empty() && !codec_.narrows()) {  // a lone worker: nothing need leave the device
      finish_one(duty.bucket);
      return;
    }
    port_.after(*outbound_, [this, &duty, values = staging_.to_host(*outbound_, weights)] {
      hand_down(duty, codec_.encode(values));
    });
  }

  /// Passes new weights to the children, and puts them in place here.
  void hand_down(const Duty& duty, const Bytes& weights) {
    const Tag tag{step_, duty.index};
    std::vector<Reply>& held = held_replies_[duty.bucket];
    // From the next rank on, so that the servers do not all begin with one worker.
    const std::size_t first = std::ranges::upper_bound(duty.children, rank_) - duty.children.begin();
    for (std::size_t turn = 0; turn < duty.children.size(); ++turn) {
      const Rank child = duty.children[(first + turn) % duty.children.size()];
      if (phases_.in_host(child)) {
        held.push_back({child, tag, weights});
      } else {
        port_.send(child, tag, weights);
      }
    }
    if (phases_.got_weights(duty)) {
      for (const Reply& reply : std::exchange(held, {})) port_.send(reply.to, reply.tag, reply.weights);
    }
    // A server's own worker gets the same rounded weights as the others.
    if (is_worker_ && (!duty.serves || codec_.narrows())) {
      staging_.to_device(*inbound_, duty.range.of(arenas_.weights), codec_.decode(weights));
    }
    port_.after(*inbound_, [this, &duty] {
      if (duty.parent) client_.answered(duty);
      finish_one(duty.bucket);
      pump();
    });
  }

  void finish_one(std::size_t bucket) {
    if (--unfinished_[bucket] > 0) return;
    phases_.landed(buckets_[bucket]);
    port_.land(buckets_[bucket]);
    pump();
  }

  Port& port_;
  Arenas& arenas_;
  std::span<const Bucket> buckets_;
  Rank rank_;
  int workers_;
  bool is_worker_;
  std::vector<Duty> duties_;
  Step step_ = 0;
  bool has_begun_ = false;               ///< a resumed run starts at any step
  std::vector<std::size_t> unfinished_;  ///< by bucket
  std::vector<std::vector<Reply>> held_replies_;

  Staging staging_;
  Codec codec_;
  Client client_;
  Server server_;
  Phases phases_;
  std::unique_ptr<Stream> inbound_;  ///< copies to the device, sums and updates
  std::unique_ptr<Stream> outbound_;
};

}  // namespace

std::unique_ptr<Protocol> make_node(const ExchangeContext& context, Port& port) {
  const Layout layout(context.settings, context.cluster);
  return std::make_unique<Node>(context, layout, context.settings.bytes("window") / layout.segment_bytes(), port);
}

}  // namespace lockstep::ps
