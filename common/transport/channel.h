#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/transport/socket.h"

namespace lockstep {

/// Whole messages over a socket, each after its length. It never reads past the message in hand.
/// Every call throws a PeerError if the connection ends or a deadline passes.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  void send(const std::string& message, Deadline deadline);
  /// A message, if the whole of one has arrived. One longer than `limit` is refused before any memory is taken.
  std::optional<std::string> try_receive(std::size_t limit);
  std::string receive(std::size_t limit, Deadline deadline);

  [[nodiscard]] const Descriptor& socket() const { return socket_; }
  Descriptor release() && { return std::move(socket_); }

 private:
  Descriptor socket_;
  std::uint32_t length_ = 0;
  std::string message_;
  std::size_t received_ = 0;  ///< of the length and the message together
};

/// Where new connections wait until they have said who they are, so that a silent or babbling stranger delays nobody.
class Lobby {
 public:
  struct Arrival {
    Channel channel;
    std::string greeting;
  };

  explicit Lobby(const Endpoint& endpoint) : listener_(listen_on(endpoint)) {}

  [[nodiscard]] Endpoint endpoint() const { return local_endpoint(listener_); }
  /// Adds the descriptors on which arrivals() may find something.
  void watch(std::vector<pollfd>& watched) const;
  /// The connections whose first message is complete. Never blocks.
  std::vector<Arrival> arrivals();

 private:
  Descriptor listener_;
  std::vector<Channel> waiting_;
};

}  // namespace lockstep
