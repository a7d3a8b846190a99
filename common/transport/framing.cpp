#include "common/transport/framing.h"

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/transport/proof.h"
#include "proto/wire.pb.h"

namespace lockstep {
namespace {

std::string proof_for(const proto::Hello& hello, const std::string& token) {
  return proof_of(token, {"hello", std::to_string(hello.rank()), std::to_string(hello.trial())});
}

}  // namespace

HeaderBytes Framer::write(const Frame& frame) {
  proto::FrameHeader header;
  header.set_sequence(written_++);
  header.set_payload_bytes(frame.payload_bytes);
  header.set_step(frame.tag.step);
  header.set_piece(frame.tag.piece);
  header.set_chunk(frame.tag.chunk);
  header.set_round(frame.tag.round);
  HeaderBytes bytes{static_cast<std::byte>(header.ByteSizeLong())};
  if (!header.SerializeToArray(&bytes[1], bytes.size() - 1)) throw RunError("a frame's header is too long");
  meter_.count_sent(peer_, frame.payload_bytes);
  return bytes;
}

Frame Framer::read(std::span<const std::byte> header) {
  proto::FrameHeader parsed;
  if (header.size() != sizeof(HeaderBytes) || static_cast<std::size_t>(header[0]) >= header.size() ||
      !parsed.ParseFromArray(&header[1], static_cast<int>(header[0])) || parsed.payload_bytes() > largest_payload_) {
    throw RunError(fmt::format("rank {} sent a malformed frame", peer_));
  }
  if (parsed.sequence() != read_++) throw RunError(fmt::format("a frame from rank {} was lost", peer_));
  return {{parsed.step(), parsed.piece(), parsed.chunk(), parsed.round()}, parsed.payload_bytes()};
}

Introductions::Introductions(const TransportContext& context)
    : identity_(context.group.identity()), deadline_(context.deadline) {
  for (const Rank peer : context.peers) {
    if (peer < identity_.rank) {
      to_call_.push_back(peer);
    } else {
      awaited_.insert(peer);
    }
  }
}

std::string Introductions::greeting() const {
  proto::Hello hello;
  hello.set_rank(identity_.rank);
  hello.set_trial(identity_.trial);
  hello.set_proof(proof_for(hello, identity_.token));
  return hello.SerializeAsString();
}

std::optional<Rank> Introductions::admit(const std::string& greeting) {
  proto::Hello hello;
  if (!hello.ParseFromString(greeting) || !same_token(hello.proof(), proof_for(hello, identity_.token)))
    return std::nullopt;
  const auto rank = static_cast<Rank>(hello.rank());
  if (hello.trial() != identity_.trial || awaited_.erase(rank) == 0) return std::nullopt;
  return rank;
}

void Introductions::require_time_left() const {
  if (Clock::now() >= deadline_) throw PeerError(fmt::format("rank {} never connected", *awaited_.begin()));
}

void throw_lost_connection(Rank peer) { throw PeerError(fmt::format("lost the connection to rank {}", peer)); }

}  // namespace lockstep
