#pragma once

#include <compare>
#include <memory>
#include <string>
#include <vector>

#include "common/base/buffer.h"
#include "common/exchange/meter.h"
#include "common/group/group.h"

namespace lockstep {

class Doorbell;

/// Says what a message is. A transport only carries it.
struct Tag {
  Step step = 0;
  std::uint32_t piece = 0;
  std::uint32_t chunk = 0;
  std::uint32_t round = 0;

  auto operator<=>(const Tag&) const = default;
};

/// Called from within Transport::poll(), and may send.
class Receiver {
 public:
  virtual ~Receiver() = default;
  /// Memory of that size for an incoming payload. A transport that brings its own does not ask.
  virtual Bytes place(Rank from, const Tag& tag, std::size_t bytes) = 0;
  /// The payload stays valid while a copy of it is held, and is aligned for floats.
  virtual void received(Rank from, const Tag& tag, Bytes payload) = 0;
  /// The transport has finished with that payload's memory.
  virtual void sent(Rank to, const Tag& tag) = 0;
};

/// Messages between ranks, in order to each peer. One thread owns it. It always takes what arrives, so a send never
/// waits on the receiver's logic, and bounding what is under way is the backend's job.
class Transport {
 public:
  virtual ~Transport() = default;
  /// Never blocks, and never copies: the payload must not change until Receiver::sent().
  virtual void send(Rank to, const Tag& tag, Bytes payload) = 0;
  /// Moves what can move. If nothing can, sleeps until it can, the doorbell rings or the deadline passes.
  /// Throws a PeerError if a connection is lost.
  virtual void poll(Receiver& receiver, Deadline deadline) = 0;
};

struct TransportContext {
  Group& group;
  std::vector<Rank> peers;  ///< if A names B, B names A
  std::size_t largest_payload;
  Meter& meter;
  const Doorbell& doorbell;
  Deadline deadline;  ///< for connecting
};

/// Every rank of the group calls one of these at the same time.
std::unique_ptr<Transport> connect_tcp(const TransportContext& context);
std::unique_ptr<Transport> connect_zmq(const TransportContext& context);

std::string zmq_library_version();

}  // namespace lockstep
