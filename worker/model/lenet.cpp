// After LeCun et al., "Gradient-Based Learning Applied to Document Recognition" (1998), with ReLU and max pooling. It
// takes three channels, since all data is RGB, and its first linear layer grows with the image.
#include "worker/model/architectures.h"

namespace lockstep {

int lenet5(GraphBuilder& g, int classes) {
  g.initialise({.convolutions = {Spread::fan_in_uniform}});
  int x = g.convolution_relu("conv1", GraphBuilder::kInput, 6, Window::centred(5));
  x = g.max_pool("pool1", x, Window::unpadded(2, 2));
  x = g.convolution_relu("conv2", x, 16, Window::unpadded(5));
  x = g.max_pool("pool2", x, Window::unpadded(2, 2));
  x = g.linear_relu("fc1", x, 120);
  x = g.linear_relu("fc2", x, 84);
  return g.linear("fc3", x, classes);
}

}  // namespace lockstep
