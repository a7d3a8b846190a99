// He et al., "Deep Residual Learning for Image Recognition" (2015), in torchvision's form: a bottleneck strides in its
// 3x3 convolution ("v1.5").
#include <fmt/core.h>

#include <array>

#include "worker/model/architectures.h"

namespace lockstep {
namespace {

/// Projects a block's input if it lacks the shape of the block's output.
int shortcut(GraphBuilder& g, const std::string& block, int in, int channels, int stride) {
  if (stride == 1 && g.shape(in).channels == channels) return in;
  const int projected = g.convolution(block + "downsample.0", in, channels, Window::centred(1, stride));
  return g.batch_norm(block + "downsample.1", projected);
}

int basic_block(GraphBuilder& g, const std::string& block, int in, int width, int stride) {
  int x = g.convolution(block + "conv1", in, width, Window::centred(3, stride));
  x = g.batch_norm(block + "bn1", x, {.relu = true});
  x = g.convolution(block + "conv2", x, width, Window::centred(3));
  return g.batch_norm(block + "bn2", x, {.add = shortcut(g, block, in, width, stride), .relu = true});
}

int bottleneck(GraphBuilder& g, const std::string& block, int in, int width, int stride) {
  int x = g.convolution(block + "conv1", in, width, Window::centred(1));
  x = g.batch_norm(block + "bn1", x, {.relu = true});
  x = g.convolution(block + "conv2", x, width, Window::centred(3, stride));
  x = g.batch_norm(block + "bn2", x, {.relu = true});
  x = g.convolution(block + "conv3", x, 4 * width, Window::centred(1));
  return g.batch_norm(block + "bn3", x, {.add = shortcut(g, block, in, 4 * width, stride), .relu = true});
}

int resnet(GraphBuilder& g, int classes, decltype(bottleneck) block, std::array<int, 4> depths) {
  int x = g.convolution("conv1", GraphBuilder::kInput, 64, Window::centred(7, 2));
  x = g.batch_norm("bn1", x, {.relu = true});
  x = g.max_pool("maxpool", x, Window::centred(3, 2));
  for (int stage = 0; stage < 4; ++stage) {
    for (int i = 0; i < depths[stage]; ++i) {
      x = block(g, fmt::format("layer{}.{}.", stage + 1, i), x, 64 << stage, stage > 0 && i == 0 ? 2 : 1);
    }
  }
  return g.linear("fc", g.global_average_pool("avgpool", x), classes);
}

}  // namespace

int resnet18(GraphBuilder& g, int classes) { return resnet(g, classes, basic_block, {2, 2, 2, 2}); }
int resnet50(GraphBuilder& g, int classes) { return resnet(g, classes, bottleneck, {3, 4, 6, 3}); }
int resnet101(GraphBuilder& g, int classes) { return resnet(g, classes, bottleneck, {3, 4, 23, 3}); }
int resnet152(GraphBuilder& g, int classes) { return resnet(g, classes, bottleneck, {3, 8, 36, 3}); }

}  // namespace lockstep
