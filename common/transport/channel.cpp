#include "common/transport/channel.h"

#include <endian.h>

#include <array>

#include "common/base/error.h"
#include "common/base/units.h"

namespace lockstep {
namespace {

void await(const Descriptor& socket, short event, Deadline deadline) {
  pollfd watched{socket.get(), event, 0};
  if (!wait_for_any({&watched, 1}, deadline)) throw PeerError("timed out");
}

}  // namespace

void Channel::send(const std::string& message, Deadline deadline) {
  const std::uint32_t length = htole32(message.size());
  const std::array<std::span<const std::byte>, 2> parts{std::as_bytes(std::span(&length, 1)),
                                                        std::as_bytes(std::span(message))};
  for (std::size_t written = 0; (written += write_some(socket_, parts, written)) < sizeof length + message.size();) {
    await(socket_, POLLOUT, deadline);
  }
}

std::optional<std::string> Channel::try_receive(std::size_t limit) {
  if (received_ < sizeof length_) {
    received_ += read_some(socket_, std::as_writable_bytes(std::span(&length_, 1)).subspan(received_));
    if (received_ < sizeof length_) return std::nullopt;
    if (le32toh(length_) > limit) throw PeerError("a message is longer than " + format_bytes(limit));
    message_.resize(le32toh(length_));
  }
  received_ += read_some(socket_, std::as_writable_bytes(std::span(message_)).subspan(received_ - sizeof length_));
  if (received_ < sizeof length_ + message_.size()) return std::nullopt;
  received_ = 0;
  return std::exchange(message_, {});
}

std::string Channel::receive(std::size_t limit, Deadline deadline) {
  while (true) {
    if (auto message = try_receive(limit)) return std::move(*message);
    await(socket_, POLLIN, deadline);
  }
}

}  // namespace lockstep
