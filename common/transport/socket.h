#pragma once

#include <poll.h>

#include <span>
#include <string>

#include "common/base/descriptor.h"
#include "common/base/time.h"

namespace lockstep {

/// An IPv4 address and a port.
struct Endpoint {
  std::string address;
  int port = 0;

  /// From "127.0.0.1:5000".
  static Endpoint parse(const std::string& text);
  [[nodiscard]] std::string text() const { return address + ":" + std::to_string(port); }
};

// All these sockets are TCP and non-blocking, send small messages at once, and are closed on exec.

/// Port 0 takes a free one.
Descriptor listen_on(const Endpoint& endpoint);
/// Empty if nobody is waiting.
Descriptor accept_from(const Descriptor& listener);
Descriptor connect_to(const Endpoint& endpoint, Deadline deadline);
Endpoint local_endpoint(const Descriptor& socket);

/// Reads what is there, up to the size of `into`, and says how much that was. Throws a PeerError if the connection
/// has ended.
std::size_t read_some(const Descriptor& socket, std::span<std::byte> into);
/// Of the parts laid end to end, writes as much as fits after the first `skipped` bytes, and says how much that was.
/// Throws likewise.
std::size_t write_some(const Descriptor& socket, std::span<const std::span<const std::byte>> parts,
                       std::size_t skipped);

/// poll(2). False at the deadline.
bool wait_for_any(std::span<pollfd> watched, Deadline deadline);

/// Wakes a thread that sleeps in poll(2), from any other thread.
class Doorbell {
 public:
  Doorbell();
  void ring() const noexcept;
  void clear() const noexcept;
  [[nodiscard]] int fd() const { return event_.get(); }

 private:
  Descriptor event_;
};

}  // namespace lockstep
