#include "server/backend.h"

#include "common/base/error.h"
#include "common/base/units.h"
#include "server/client.h"
#include "server/layout.h"
#include "server/node.h"

namespace lockstep {
namespace {

std::vector<Setting> all_settings() {
  std::vector<Setting> settings = ps::layout_settings();
  settings.push_back(Setting::choice("phases", "pipelined", {"pipelined", "serial"},
                                     "whether the in-host part overlaps the network part"));
  std::ranges::copy(protocol_settings("zmq"), std::back_inserter(settings));
  settings.push_back(
      Setting::size("window", "8MiB", 64, kGiB, "a worker's unanswered pushes; at least two segments for each server"));
  return settings;
}

void check(const Settings& settings, const Cluster& /*cluster*/, std::size_t /*arena_bytes*/) {
  if (settings["phases"] == "serial" && settings["aggregate"] != "host") {
    throw InputError("phases=serial needs aggregate=host, since otherwise there is no in-host phase");
  }
  if (settings["relay"] == "first" && settings["aggregate"] != "host") {
    throw InputError("relay=first needs aggregate=host, since otherwise nobody relays");
  }
}

/// A piece is one segment for every server. Where a server has several chunks, theirs follow one another.
Pacing pace(const Settings& settings, const Cluster& cluster, const Partition& chunks, int /*rounds*/) {
  const ps::Layout layout(settings, cluster);
  const std::size_t window = ps::window_of_chunk(settings.bytes("window") / layout.segment_bytes(), chunks.parts(),
                                                 layout.children(0, layout.server(0)).size());
  Pacing pacing{static_cast<double>(layout.segment_bytes()) / (ps::largest_share(chunks) * layout.chunks_a_server()),
                window * layout.chunks_a_server()};
  if (settings["phases"] == "serial") pacing.barriers = {1, 3};
  return pacing;
}

}  // namespace

Backend parameter_server_backend() {
  return {
      .name = "ps",
      .summary = "parameter server; by default one, on worker 0's device, over ZeroMQ",
      .settings = all_settings(),
      .create =
          [](const ExchangeContext& context) {
            return run_protocol(context, [&](Port& port) { return ps::make_node(context, port); });
          },
      .check = check,
      .dedicated_ranks = [](const Settings& settings,
                            const Cluster& cluster) { return ps::Layout(settings, cluster).dedicated_servers(); },
      .schedule = [](Schedule& sink, const Cluster& cluster,
                     const Settings& settings) { ps::Layout(settings, cluster).publish(sink); },
      .segment_bytes = [](const Settings& settings,
                          const Cluster& cluster) { return ps::Layout(settings, cluster).segment_bytes(); },
      .narrows = true,
      .pacing = pace,
  };
}

}  // namespace lockstep
