#include <oneapi/dnnl/dnnl.h>

#include "common/base/error.h"
#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

/// An NHWC sample and a KRSC filter are rows in the same order, so each pass is one product on the arenas themselves.
class Linear final : public Layer {
 public:
  explicit Linear(const Site& site)
      : site_(site), in_(static_cast<dnnl_dim_t>(site.input_shape.size())), out_(site.node.shape.channels) {}

  void forward() override { multiply("NT", site_.batch, out_, in_, site_.input, site_.weight, site_.output); }

  void backward() override {
    multiply("TN", out_, in_, site_.batch, site_.output_gradient, site_.input_in_backward, site_.weight_gradient);
    if (site_.input_gradient == nullptr) return;
    multiply("NN", site_.batch, in_, out_, site_.output_gradient, site_.weight, site_.input_gradient);
  }

 private:
  /// c (m x n) = a (m x k) b (k x n), where a 'T' says that a factor is stored transposed.
  static void multiply(const char* form, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t k, const float* a, const float* b,
                       float* c) {
    const dnnl_status_t status =
        dnnl_sgemm(form[0], form[1], m, n, k, 1, a, form[0] == 'T' ? m : k, b, form[1] == 'T' ? k : n, 0, c, n);
    if (status != dnnl_success) throw RunError("oneDNN could not multiply matrices: status " + std::to_string(status));
  }

  Site site_;
  dnnl_dim_t in_;
  dnnl_dim_t out_;
};

}  // namespace

std::unique_ptr<Layer> make_linear(const Site& site) { return std::make_unique<Linear>(site); }

}  // namespace lockstep::onednn
