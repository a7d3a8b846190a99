#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/experiment.pb.h"
#include "worker/model/graph.h"

namespace lockstep {

std::vector<std::string> published_gpu_names();

/// The graph on that GPU, from its published ResNet-50 throughput at the batch nearest to `batch`. Any other model's
/// time is estimated from its work. Nothing for an unknown name.
std::optional<proto::Replay> replay_published_gpu(const std::string& name, const Graph& graph, std::uint32_t batch);

}  // namespace lockstep
