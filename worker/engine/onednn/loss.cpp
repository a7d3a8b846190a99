#include <algorithm>
#include <cmath>

#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

/// The gradient falls out of the loss, so forward does everything. It is too little work to divide among threads.
class CrossEntropy final : public Layer {
 public:
  CrossEntropy(const Site& site, LossTerminals terminals) : site_(site), terminals_(terminals) {}

  void forward() override {
    const std::size_t classes = site_.input_shape.channels;
    const float share = 1 / static_cast<float>(site_.batch);
    double loss = 0;
    for (int sample = 0; sample < site_.batch; ++sample) {
      const std::span logits(site_.input + sample * classes, classes);
      const std::span gradient(site_.saved + sample * classes, classes);
      const float top = std::ranges::max(logits);
      double sum = 0;
      for (std::size_t c = 0; c < classes; ++c) {
        gradient[c] = std::exp(logits[c] - top);
        sum += gradient[c];
      }
      for (float& value : gradient) value *= static_cast<float>(share / sum);
      gradient[terminals_.labels[sample]] -= share;
      loss += std::log(sum) + top - logits[terminals_.labels[sample]];
    }
    terminals_.loss = static_cast<float>(loss / site_.batch);
  }

  void backward() override {}

  void evaluate() override {
    terminals_.logits.assign(site_.input, site_.input + site_.batch * site_.input_shape.size());
  }

 private:
  Site site_;
  LossTerminals terminals_;
};

}  // namespace

std::unique_ptr<Layer> make_loss(const Site& site, LossTerminals terminals) {
  return std::make_unique<CrossEntropy>(site, terminals);
}

}  // namespace lockstep::onednn
