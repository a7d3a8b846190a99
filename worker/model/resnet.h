#pragma once

#include "worker/model/builder.h"

namespace lockstep {

// Each adds its layers to a graph that holds only the input, and returns the logits.
int resnet18(GraphBuilder& graph, int classes);
int resnet50(GraphBuilder& graph, int classes);

}  // namespace lockstep
