// Layers that only pass elements on: concatenation and dropout.
#include <algorithm>

#include "worker/engine/onednn/layer.h"

namespace lockstep::onednn {
namespace {

class Concatenation final : public Layer {
 public:
  Concatenation(const Site& site, std::vector<Branch> branches) : site_(site), branches_(std::move(branches)) {}

  void forward() override {
    for_each_piece([&](const Branch& branch, std::size_t in_branch, std::size_t in_whole) {
      std::copy_n(branch.value + in_branch, branch.channels, site_.output + in_whole);
    });
  }

  void backward() override {
    for_each_piece([&](const Branch& branch, std::size_t in_branch, std::size_t in_whole) {
      if (branch.gradient == nullptr) return;
      std::copy_n(site_.output_gradient + in_whole, branch.channels, branch.gradient + in_branch);
    });
  }

 private:
  template <class Copy>
  void for_each_piece(const Copy& copy) const {
    in_parts(site_.threads, site_.rows(), [&](int /*part*/, Range rows) {
      std::size_t in_whole = rows.offset * site_.node.shape.channels;
      for (std::size_t row = rows.offset; row < rows.end(); ++row) {
        for (const Branch& branch : branches_) {
          copy(branch, row * branch.channels, in_whole);
          in_whole += branch.channels;
        }
      }
    });
  }

  Site site_;
  std::vector<Branch> branches_;
};

class DropoutLayer final : public Layer {
 public:
  DropoutLayer(const Site& site, const std::uint64_t& noise_key)
      : site_(site), count_(site.batch * site.node.shape.size()), noise_key_(noise_key) {}

  void forward() override { mask(site_.input, site_.output); }
  void evaluate() override { std::copy_n(site_.input, count_, site_.output); }
  void backward() override {
    if (site_.input_gradient != nullptr) mask(site_.output_gradient, site_.input_gradient);
  }

 private:
  void mask(const float* from, float* to) const {
    in_parts(site_.threads, count_, [&](int /*part*/, Range part) {
      for (std::size_t i = part.offset; i < part.end(); ++i) to[i] = from[i] * site_.node.dropout.factor(noise_key_, i);
    });
  }

  Site site_;
  std::size_t count_;
  const std::uint64_t& noise_key_;
};

}  // namespace

std::unique_ptr<Layer> make_concatenation(const Site& site, std::vector<Branch> branches) {
  return std::make_unique<Concatenation>(site, std::move(branches));
}

std::unique_ptr<Layer> make_dropout(const Site& site, const std::uint64_t& noise_key) {
  return std::make_unique<DropoutLayer>(site, noise_key);
}

}  // namespace lockstep::onednn
