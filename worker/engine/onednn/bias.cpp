#include "worker/engine/onednn/column_sums.h"
#include "worker/engine/onednn/kernels.h"

namespace lockstep::onednn {
namespace {

/// In place. oneDNN could fuse the forward pass, but its ReLU need not let NaN through to the loss.
class Biased final : public Layer {
 public:
  Biased(const Site& site, std::unique_ptr<Layer> product)
      : site_(site),
        product_(std::move(product)),
        bias_{site.node.bias.count, site.bias, site.node.relu, site.output},
        sums_(site) {}

  void forward() override {
    product_->forward();
    in_parts(site_.threads, site_.rows(), [&](int /*part*/, Range rows) { kernels::add_bias(bias_, rows); });
  }

  void backward() override {
    sums_.sum([&](Range rows, ColumnSums::Part& part) {
      kernels::sum_bias_gradients(bias_, rows, site_.output_gradient, part.first);
      part.carry();
    });
    for (std::size_t c = 0; c < bias_.channels; ++c) site_.bias_gradient[c] = static_cast<float>(sums_.total(c).first);
    product_->backward();
  }

  [[nodiscard]] std::size_t scratch_bytes() const override { return product_->scratch_bytes(); }
  void use_scratch(std::byte* scratch) override { product_->use_scratch(scratch); }

 private:
  Site site_;
  std::unique_ptr<Layer> product_;
  kernels::Bias bias_;
  ColumnSums sums_;
};

}  // namespace

std::unique_ptr<Layer> with_bias(const Site& site, std::unique_ptr<Layer> product) {
  if (site.bias == nullptr) return product;
  return std::make_unique<Biased>(site, std::move(product));
}

}  // namespace lockstep::onednn
