#include <thread>

#include <zmq.hpp>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/transport/channel.h"
#include "common/transport/framing.h"
#include "proto/wire.pb.h"
#include "tests/support/catch.h"
#include "tests/support/thread_ranks.h"

namespace lockstep::test {
namespace {

constexpr std::size_t kLargest = 3'000'000;

struct Inbox final : Receiver {
  Bytes place(Rank /*from*/, const Tag& /*tag*/, std::size_t bytes) override { return allocate_host(bytes); }
  void received(Rank /*from*/, const Tag& tag, Bytes payload) override { messages.emplace_back(tag, payload); }
  void sent(Rank /*to*/, const Tag& /*tag*/) override { ++released; }

  std::vector<std::pair<Tag, Bytes>> messages;
  std::size_t released = 0;
};

/// One of two ranks.
struct End {
  End(const std::string& kind, Group& group, Seconds timeout = kTestTimeout)
      : transport((kind == "zmq" ? connect_zmq : connect_tcp)(
            {group, {1 - group.rank()}, kLargest, meter, doorbell, deadline_in(timeout)})) {}

  template <class Done>
  void poll_until(const Done& done) {
    const Deadline deadline = deadline_in(kTestTimeout);
    while (!done()) {
      if (Clock::now() > deadline) throw RunError("nothing came");
      transport->poll(inbox, deadline_in(Seconds(0.05)));
    }
  }

  Meter meter{2, 0};
  Doorbell doorbell;
  Inbox inbox;
  std::unique_ptr<Transport> transport;
};

Bytes pattern(std::size_t size) {
  Bytes bytes = allocate_host(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i % 251 + size);
  return bytes;
}

std::string greeting(const std::string& token, unsigned trial) {
  proto::Hello hello;
  hello.set_token(token);
  hello.set_rank(1);
  hello.set_trial(trial);
  return hello.SerializeAsString();
}

}  // namespace

TEST_CASE("a transport delivers in order, aligned and counted, even to a reader who is a second late") {
  const std::string kind = GENERATE("tcp", "zmq");
  std::vector<std::size_t> sizes{0, 2, kLargest, 6, 8190};
  for (int i = 0; i < 1500; ++i) sizes.push_back(2 * Random(4).below(i, 40));  // past ZeroMQ's default queue limit
  std::size_t intact = 0;
  std::uint64_t counted = 0;
  run_ranks(2, [&](Group& group) {
    End end(kind, group);
    if (group.rank() == 0) {
      for (Step i = 0; i < sizes.size(); ++i) end.transport->send(1, {i, ~i, 3, 4}, pattern(sizes[i]));
      end.poll_until([&] { return end.inbox.released == sizes.size(); });
      counted = end.meter.bytes_sent_to(1);
    } else {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      end.poll_until([&] { return end.inbox.messages.size() == sizes.size(); });
      for (Step i = 0; i < sizes.size(); ++i) {
        const auto& [tag, payload] = end.inbox.messages[i];
        const bool aligned = reinterpret_cast<std::uintptr_t>(payload.data()) % alignof(float) == 0;
        if (aligned && tag == Tag{i, ~i, 3, 4} && std::ranges::equal(payload, pattern(sizes[i]))) ++intact;
      }
    }
    group.barrier(deadline_in(kTestTimeout));
  });
  CHECK(intact == sizes.size());
  CHECK(counted == std::accumulate(sizes.begin(), sizes.end(), std::uint64_t{0}));
}

TEST_CASE("strangers can neither take a peer's place nor hold up the connection") {
  const std::string kind = GENERATE("tcp", "zmq");
  const bool real_peer_comes = GENERATE(true, false);
  const auto run = [&] {
    run_ranks(2, [&](Group& group) {
      if (group.rank() == 0) {
        End end(kind, group, real_peer_comes ? kTestTimeout : Seconds(0.5));
        end.poll_until([&] { return !end.inbox.messages.empty(); });
        group.put("heard", "");
        return;
      }
      const Deadline deadline = deadline_in(kTestTimeout);
      const std::string address = group.get("gathering 0/0", deadline);
      const Endpoint endpoint = Endpoint::parse(address.substr(address.rfind('/') + 1));
      const Descriptor silent = connect_to(endpoint, deadline);
      const Descriptor babbling = connect_to(endpoint, deadline);
      const Bytes noise = pattern(300);
      write_some(babbling, std::array{std::span<const std::byte>(noise.span())}, 0);
      zmq::context_t context;
      std::vector<zmq::socket_t> dealers;
      std::vector<Channel> channels;
      for (const std::string& forged : {greeting("sekret", 7), greeting("", 7), greeting("secret", 6)}) {
        if (kind == "tcp") {
          channels.emplace_back(connect_to(endpoint, deadline)).send(forged, deadline);
          continue;
        }
        zmq::socket_t& dealer = dealers.emplace_back(context, zmq::socket_type::dealer);
        dealer.set(zmq::sockopt::linger, 0);
        dealer.connect(address);
        dealer.send(zmq::buffer(forged), zmq::send_flags::dontwait);
      }
      if (!real_peer_comes) {
        group.all_gather(address, deadline);
        group.get("heard", deadline);
      }
      End end(kind, group);
      end.transport->send(0, {}, pattern(8));
      end.poll_until([&] { return end.inbox.released == 1; });
      group.get("heard", deadline);
    });
  };
  if (real_peer_comes) {
    CHECK_NOTHROW(run());
  } else {
    CHECK_THROWS_SAYING(run(), PeerError, "rank 1 never connected");
  }
}

TEST_CASE("a peer that goes away is named") {
  const std::string kind = GENERATE("tcp", "zmq");
  const auto run = [&] {
    run_ranks(2, [&](Group& group) {
      End end(kind, group);
      if (group.rank() == 1) return;
      end.poll_until([&] {
        end.transport->send(1, {}, pattern(8));
        return false;
      });
    });
  };
  CHECK_THROWS_SAYING(run(), PeerError, "lost the connection to rank 1");
}

TEST_CASE("a frame that is lost, oversized or garbled is noticed") {
  run_ranks(1, [](Group& group) {
    Meter meter(2, 0);
    const Doorbell doorbell;
    const TransportContext context{group, {1}, 100, meter, doorbell, {}};
    Framer writer(1, context);
    Framer reader(1, context);
    const Tag largest{UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    CHECK(reader.read(writer.write({largest, 100})).tag == largest);
    CHECK_THROWS_SAYING(reader.read(writer.write({{}, 101})), RunError, "malformed");
    CHECK_THROWS_SAYING(reader.read(writer.write({{}, 1})), RunError, "was lost");
    CHECK_THROWS_SAYING(reader.read(HeaderBytes{std::byte{200}}), RunError, "malformed");
  });
}

TEST_CASE("a port that is taken is named, with the cause") {
  const Descriptor holder = listen_on({"127.0.0.1", 0});
  const Endpoint taken = local_endpoint(holder);
  CHECK_THROWS_SAYING(listen_on(taken), RunError, "cannot listen on " + taken.text() + ": Address already in use");
}

}  // namespace lockstep::test
