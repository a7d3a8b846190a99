#pragma once

#include <array>
#include <set>

#include "common/transport/transport.h"

/// What both transports put on the wire, and check when it arrives.
namespace lockstep {

/// A FrameHeader after one byte of length, padded so that a single read fetches it.
using HeaderBytes = std::array<std::byte, 48>;

struct Frame {
  Tag tag;
  std::size_t payload_bytes;
};

/// Numbers, checks and counts the frames exchanged with one peer.
class Framer {
 public:
  Framer(Rank peer, const TransportContext& context)
      : peer_(peer), largest_payload_(context.largest_payload), meter_(context.meter) {}

  [[nodiscard]] Rank peer() const { return peer_; }
  HeaderBytes write(const Frame& frame);
  /// Throws if it is malformed, out of sequence or announces too much.
  Frame read(std::span<const std::byte> header);

 private:
  Rank peer_;
  std::size_t largest_payload_;
  Meter& meter_;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
};

/// Of two peers, the higher rank connects and says who it is.
class Introductions {
 public:
  explicit Introductions(const TransportContext& context);

  /// Whom this rank must connect to, and what it says first.
  [[nodiscard]] const std::vector<Rank>& to_call() const { return to_call_; }
  [[nodiscard]] std::string greeting() const;

  /// The awaited peer that this greeting proves, if any.
  std::optional<Rank> admit(const std::string& greeting);
  [[nodiscard]] bool complete() const { return awaited_.empty(); }
  /// Throws, naming a rank that has not connected, if the deadline has passed.
  void require_time_left() const;

 private:
  Group::Identity identity_;
  Deadline deadline_;
  std::vector<Rank> to_call_;
  std::set<Rank> awaited_;
};

[[noreturn]] void throw_lost_connection(Rank peer);

}  // namespace lockstep
