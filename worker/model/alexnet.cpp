// Krizhevsky, "One weird trick for parallelizing convolutional neural networks" (2014), in torchvision's form.
#include "worker/model/architectures.h"

namespace lockstep {

int alexnet(GraphBuilder& g, int classes) {
  g.initialise({.convolutions = {Spread::fan_in_uniform}});
  int x = g.convolution_relu("features.0", GraphBuilder::kInput, 64, {11, 11, 4, 2, 2});
  x = g.max_pool("features.2", x, Window::unpadded(3, 2));
  x = g.convolution_relu("features.3", x, 192, Window::centred(5));
  x = g.max_pool("features.5", x, Window::unpadded(3, 2));
  x = g.convolution_relu("features.6", x, 384, Window::centred(3));
  x = g.convolution_relu("features.8", x, 256, Window::centred(3));
  x = g.convolution_relu("features.10", x, 256, Window::centred(3));
  x = g.max_pool("features.12", x, Window::unpadded(3, 2));
  x = g.adaptive_average_pool("avgpool", x, 6);
  x = g.linear_relu("classifier.1", g.dropout("classifier.0", x, 0.5F), 4096);
  x = g.linear_relu("classifier.4", g.dropout("classifier.3", x, 0.5F), 4096);
  return g.linear("classifier.6", x, classes);
}

}  // namespace lockstep
