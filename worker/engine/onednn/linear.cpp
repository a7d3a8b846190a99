#include "worker/engine/onednn/gemm.h"
#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

/// An NHWC sample and a KRSC filter are rows in the same order, so each pass is one product on the arenas themselves.
class Linear final : public Layer {
 public:
  explicit Linear(const Site& site) : site_(site), in_(site.input_shape.size()), out_(site.node.shape.channels) {}

  void forward() override { multiply("NT", site_.batch, out_, in_, site_.input, site_.weight, site_.output); }

  void backward() override {
    multiply("TN", out_, in_, site_.batch, site_.output_gradient, site_.input_in_backward, site_.weight_gradient);
    if (site_.input_gradient == nullptr) return;
    multiply("NN", site_.batch, in_, out_, site_.output_gradient, site_.weight, site_.input_gradient);
  }

 private:
  Site site_;
  std::size_t in_;
  std::size_t out_;
};

}  // namespace

std::unique_ptr<Layer> make_linear(const Site& site) { return std::make_unique<Linear>(site); }

}  // namespace lockstep::onednn
