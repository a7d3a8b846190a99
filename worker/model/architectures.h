#pragma once

#include "worker/model/builder.h"

namespace lockstep {

// Each adds its layers to a graph that holds only the input, and returns the logits.
int alexnet(GraphBuilder& g, int classes);
int inception_v3(GraphBuilder& g, int classes);
int lenet5(GraphBuilder& g, int classes);
int resnet18(GraphBuilder& g, int classes);
int resnet50(GraphBuilder& g, int classes);
int resnet101(GraphBuilder& g, int classes);
int resnet152(GraphBuilder& g, int classes);
int vgg16(GraphBuilder& g, int classes);

}  // namespace lockstep
