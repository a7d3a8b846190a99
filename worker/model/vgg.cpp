// Simonyan and Zisserman, "Very Deep Convolutional Networks for Large-Scale Image Recognition" (2014), configuration D,
// in torchvision's form.
#include "worker/model/architectures.h"

namespace lockstep {

int vgg16(GraphBuilder& g, int classes) {
  g.initialise({.linears = {Spread::normal, 0.01F}, .zero_biases = true});
  int x = GraphBuilder::kInput;
  int module = 0;  // torchvision numbers the ReLUs too
  const auto name = [&] { return "features." + std::to_string(module); };
  for (const auto& [depth, channels] : {std::pair(2, 64), {2, 128}, {3, 256}, {3, 512}, {3, 512}}) {
    for (int i = 0; i < depth; ++i, module += 2) x = g.convolution_relu(name(), x, channels, Window::centred(3));
    x = g.max_pool(name(), x, Window::unpadded(2, 2));
    ++module;
  }
  x = g.adaptive_average_pool("avgpool", x, 7);
  x = g.dropout("classifier.2", g.linear_relu("classifier.0", x, 4096), 0.5F);
  x = g.dropout("classifier.5", g.linear_relu("classifier.3", x, 4096), 0.5F);
  return g.linear("classifier.6", x, classes);
}

}  // namespace lockstep
