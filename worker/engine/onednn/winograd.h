#pragma once

#include "worker/model/graph.h"

namespace lockstep::onednn {

/// Whether Winograd's algorithm can run a convolution, and should be faster than a direct one.
bool suits_winograd(const Node& node, const Shape& input, int batch);

/// About the most scratch memory that it then needs.
std::size_t winograd_bytes(const Node& node, const Shape& input);

}  // namespace lockstep::onednn
