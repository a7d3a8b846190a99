#include "common/transport/socket.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/units.h"

namespace lockstep {
namespace {

sockaddr_in socket_address(const Endpoint& endpoint) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
  if (inet_pton(AF_INET, endpoint.address.c_str(), &address.sin_addr) != 1) {
    throw InputError(in_quotes(endpoint.address) + " is not an IPv4 address");
  }
  return address;
}

void switch_on(const Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

Descriptor open_socket() {
  Descriptor opened(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!opened) throw RunError(with_cause("cannot open a socket"));
  switch_on(opened, IPPROTO_TCP, TCP_NODELAY);  // accepted sockets inherit it
  return opened;
}

std::size_t transferred(ssize_t result) {
  if (result >= 0) return result;
  if (errno == EAGAIN || errno == EINTR) return 0;
  throw PeerError(with_cause("the connection broke"));
}

}  // namespace

Endpoint Endpoint::parse(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos) throw InputError("expected ADDRESS:PORT, not " + in_quotes(text));
  return {text.substr(0, colon), static_cast<int>(parse_count("a port", text.substr(colon + 1), 0, 65535))};
}

Descriptor listen_on(const Endpoint& endpoint) {
  const sockaddr_in address = socket_address(endpoint);
  Descriptor listener = open_socket();
  if (endpoint.port != 0) switch_on(listener, SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    throw RunError(with_cause("cannot listen on " + endpoint.text()));
  }
  return listener;
}

Descriptor accept_from(const Descriptor& listener) {
  Descriptor accepted(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted && (errno == EMFILE || errno == ENFILE)) throw RunError(with_cause("cannot accept a connection"));
  return accepted;
}

Descriptor connect_to(const Endpoint& endpoint, Deadline deadline) {
  const sockaddr_in address = socket_address(endpoint);
  Descriptor connection = open_socket();
  int error = connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  if (error == EINPROGRESS) {
    pollfd watched{connection.get(), POLLOUT, 0};
    socklen_t size = sizeof error;
    error = ETIMEDOUT;
    if (wait_for_any({&watched, 1}, deadline)) getsockopt(connection.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  }
  if (error != 0) throw PeerError(with_cause("cannot connect to " + endpoint.text(), error));
  return connection;
}

Endpoint local_endpoint(const Descriptor& socket) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  std::array<char, INET_ADDRSTRLEN> text{};
  inet_ntop(AF_INET, &address.sin_addr, text.data(), text.size());
  return {text.data(), ntohs(address.sin_port)};
}

std::size_t read_some(const Descriptor& socket, std::span<std::byte> into) {
  if (into.empty()) return 0;
  const ssize_t result = recv(socket.get(), into.data(), into.size(), 0);
  if (result == 0) throw PeerError("the connection was closed");
  return transferred(result);
}

std::size_t write_some(const Descriptor& socket, std::span<const std::span<const std::byte>> parts,
                       std::size_t skipped) {
  std::array<iovec, 128> vectors;
  msghdr message{.msg_iov = vectors.data()};
  for (const std::span<const std::byte> part : parts.first(std::min(parts.size(), vectors.size()))) {
    const std::size_t done = std::min(skipped, part.size());
    skipped -= done;
    vectors[message.msg_iovlen++] = {const_cast<std::byte*>(part.data()) + done, part.size() - done};
  }
  return transferred(sendmsg(socket.get(), &message, MSG_NOSIGNAL));
}

bool wait_for_any(std::span<pollfd> watched, Deadline deadline) {
  while (true) {
    const int ready = poll(watched.data(), watched.size(), milliseconds_until(deadline));
    if (ready >= 0) return ready > 0;
    if (errno != EINTR) throw RunError(with_cause("cannot wait for a socket"));
  }
}

Doorbell::Doorbell() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!event_) throw RunError(with_cause("cannot open an eventfd"));
}

void Doorbell::ring() const noexcept { eventfd_write(event_.get(), 1); }

void Doorbell::clear() const noexcept {
  eventfd_t rings = 0;
  eventfd_read(event_.get(), &rings);
}

}  // namespace lockstep
