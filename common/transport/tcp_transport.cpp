#include <deque>
#include <map>

#include "common/base/error.h"
#include "common/transport/channel.h"
#include "common/transport/framing.h"

namespace lockstep {
namespace {

/// One socket, with a frame part-way in and a queue going out.
class Connection {
 public:
  Connection(Descriptor socket, const Framer& framer) : socket_(std::move(socket)), framer_(framer) {}

  void queue(const Tag& tag, Bytes payload) {
    const HeaderBytes header = framer_.write({tag, payload.size()});
    outgoing_.push_back({tag, header, std::move(payload)});
  }

  [[nodiscard]] pollfd interest() const {
    return {socket_.get(), static_cast<short>(outgoing_.empty() ? POLLIN : POLLIN | POLLOUT), 0};
  }

  /// Writes until the socket is full.
  void write(Receiver& receiver) {
    while (!outgoing_.empty()) {
      const Outgoing& next = outgoing_.front();
      const std::size_t of_header = std::min(written_, next.header.size());
      written_ += write_some(socket_, std::span(next.header).subspan(of_header),
                             next.payload.span().subspan(written_ - of_header));
      if (written_ < next.header.size() + next.payload.size()) return;
      const Tag tag = next.tag;
      outgoing_.pop_front();
      written_ = 0;
      receiver.sent(framer_.peer(), tag);
    }
  }

  /// Reads one frame at most, so that it is summed and passed on while it is still in the cache.
  void read(Receiver& receiver) {
    if (read_ < header_.size()) {
      read_ += read_some(socket_, std::span(header_).subspan(read_));
      if (read_ < header_.size()) return;
      const Frame frame = framer_.read(header_);
      tag_ = frame.tag;
      payload_ = receiver.place(framer_.peer(), tag_, frame.payload_bytes);
    }
    read_ += read_some(socket_, payload_.span().subspan(read_ - header_.size()));
    if (read_ < header_.size() + payload_.size()) return;
    read_ = 0;
    receiver.received(framer_.peer(), tag_, std::exchange(payload_, {}));
  }

 private:
  struct Outgoing {
    Tag tag;
    HeaderBytes header;
    Bytes payload;
  };

  Descriptor socket_;
  Framer framer_;
  std::deque<Outgoing> outgoing_;
  std::size_t written_ = 0;
  HeaderBytes header_{};
  Tag tag_;
  Bytes payload_;
  std::size_t read_ = 0;
};

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const TransportContext& context) : doorbell_(context.doorbell) {
    const auto adopt = [&](Rank peer, Channel channel) {
      connections_.try_emplace(peer, std::move(channel).release(), Framer(peer, context));
    };
    Lobby lobby({context.group.identity().address, 0});
    const auto endpoints = context.group.all_gather(lobby.endpoint().text(), context.deadline);
    Introductions introductions(context);
    for (const Rank peer : introductions.to_call()) {
      Channel channel(connect_to(Endpoint::parse(endpoints[peer]), context.deadline));
      channel.send(introductions.greeting(), context.deadline);
      adopt(peer, std::move(channel));
    }
    while (!introductions.complete()) {
      introductions.require_time_left();
      std::vector<pollfd> watched;
      lobby.watch(watched);
      wait_for_any(watched, context.deadline);
      for (auto& [channel, greeting] : lobby.arrivals()) {
        if (const auto peer = introductions.admit(greeting)) adopt(*peer, std::move(channel));
      }
    }
  }

  void send(Rank to, const Tag& tag, Bytes payload) override { connections_.at(to).queue(tag, std::move(payload)); }

  void poll(Receiver& receiver, Deadline deadline) override {
    watched_.clear();
    for (const auto& entry : connections_) watched_.push_back(entry.second.interest());
    watched_.push_back({doorbell_.fd(), POLLIN, 0});
    wait_for_any(watched_, deadline);
    if (watched_.back().revents != 0) doorbell_.clear();

    auto result = watched_.begin();
    for (auto& [peer, connection] : connections_) {
      const short events = result++->revents;
      try {
        if ((events & POLLOUT) != 0) connection.write(receiver);
        if ((events & ~POLLOUT) != 0) connection.read(receiver);
      } catch (const PeerError&) {
        throw_lost_connection(peer);
      }
    }
  }

 private:
  const Doorbell& doorbell_;
  std::map<Rank, Connection> connections_;
  std::vector<pollfd> watched_;
};

}  // namespace

std::unique_ptr<Transport> connect_tcp(const TransportContext& context) {
  return std::make_unique<TcpTransport>(context);
}

}  // namespace lockstep
