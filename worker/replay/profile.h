#pragma once

#include <vector>

#include "common/base/time.h"
#include "proto/profile.pb.h"
#include "worker/model/graph.h"

namespace lockstep {

inline constexpr std::uint32_t kProfileFormatVersion = 1;

/// Multiply-accumulates in one image's forward pass.
double forward_work(const Graph& graph);

/// A profile of the graph's gradients, where `ready` says when backward has passed each node.
proto::Profile make_profile(const Graph& graph, int batch, const std::vector<Seconds>& ready);

/// A profile in which each layer takes a part of `step` in proportion to its work.
proto::Profile spread_over_layers(const Graph& graph, int batch, Seconds step);

/// Throws an InputError that names what makes it impossible to replay.
void require_replayable(const proto::Profile& profile);

std::size_t total_elements(const proto::Profile& profile);
/// At any batch, in proportion to the profile's own.
Seconds compute_time(const proto::Profile& profile, std::uint32_t batch);

/// The same step with `elements` in all, and each time `slowdown` times as long.
proto::Profile rescaled(proto::Profile profile, std::size_t elements, double slowdown);

/// As plan_buckets() does for a graph. A bucket's `ready_after_node` is the index of its last gradient.
std::vector<Bucket> plan_buckets(const proto::Profile& profile, std::size_t bucket_bytes);

}  // namespace lockstep
