// Szegedy et al., "Rethinking the Inception Architecture for Computer Vision" (2015), in torchvision's form, with no
// auxiliary head and no transform of the input.
#include "worker/model/architectures.h"

namespace lockstep {
namespace {

constexpr Window k1x1{};
constexpr Window k3x3 = Window::centred(3);
constexpr Window k5x5 = Window::centred(5);
constexpr Window k1x3{1, 3, 1, 0, 1};
constexpr Window k3x1{3, 1, 1, 1, 0};
constexpr Window k1x7{1, 7, 1, 0, 3};
constexpr Window k7x1{7, 1, 1, 3, 0};
constexpr Window kHalving = Window::unpadded(3, 2);

/// A convolution, a batch norm and a ReLU.
struct Unit {
  int channels;
  Window window;
};

int unit(GraphBuilder& g, const std::string& name, int from, Unit of) {
  const int x = g.convolution(name + ".conv", from, of.channels, of.window);
  return g.batch_norm(name + ".bn", x, {.relu = true}, 0.001F);
}

/// Branches that all start from `in`, and whose ends are concatenated.
struct Mixed {
  GraphBuilder& g;
  std::string name;
  int in;
  std::vector<int> ends;

  Mixed& branch(const std::string& suffix, const std::vector<Unit>& units) {
    int x = in;
    for (std::size_t i = 0; i < units.size(); ++i) {
      x = unit(g, name + ".branch" + suffix + (units.size() > 1 ? "_" + std::to_string(i + 1) : ""), x, units[i]);
    }
    ends.push_back(x);
    return *this;
  }
  /// Splits the last branch in two.
  Mixed& fork(const std::string& suffix, Unit a, Unit b) {
    const int stem = ends.back();
    ends.back() = unit(g, name + ".branch" + suffix + "a", stem, a);
    ends.push_back(unit(g, name + ".branch" + suffix + "b", stem, b));
    return *this;
  }
  int join_with_average(int channels) {
    ends.push_back(unit(g, name + ".branch_pool", g.average_pool(name + ".pool", in, k3x3), {channels, k1x1}));
    return g.concatenation(name, ends);
  }
  int join_with_maximum() {
    ends.push_back(g.max_pool(name + ".pool", in, kHalving));
    return g.concatenation(name, ends);
  }
};

}  // namespace

int inception_v3(GraphBuilder& g, int classes) {
  // torchvision truncates these at 20 deviations, which no draw reaches.
  g.initialise({.convolutions = {Spread::normal, 0.1F}, .linears = {Spread::normal, 0.1F}});
  int x = unit(g, "Conv2d_1a_3x3", GraphBuilder::kInput, {32, kHalving});
  x = unit(g, "Conv2d_2a_3x3", x, {32, Window::unpadded(3)});
  x = g.max_pool("maxpool1", unit(g, "Conv2d_2b_3x3", x, {64, k3x3}), kHalving);
  x = unit(g, "Conv2d_3b_1x1", x, {80, k1x1});
  x = g.max_pool("maxpool2", unit(g, "Conv2d_4a_3x3", x, {192, Window::unpadded(3)}), kHalving);
  for (const auto& [name, pooled] : {std::pair("Mixed_5b", 32), {"Mixed_5c", 64}, {"Mixed_5d", 64}}) {
    x = Mixed{g, name, x}
            .branch("1x1", {{64, k1x1}})
            .branch("5x5", {{48, k1x1}, {64, k5x5}})
            .branch("3x3dbl", {{64, k1x1}, {96, k3x3}, {96, k3x3}})
            .join_with_average(pooled);
  }
  x = Mixed{g, "Mixed_6a", x}
          .branch("3x3", {{384, kHalving}})
          .branch("3x3dbl", {{64, k1x1}, {96, k3x3}, {96, kHalving}})
          .join_with_maximum();
  for (const auto& [name, c] : {std::pair("Mixed_6b", 128), {"Mixed_6c", 160}, {"Mixed_6d", 160}, {"Mixed_6e", 192}}) {
    x = Mixed{g, name, x}
            .branch("1x1", {{192, k1x1}})
            .branch("7x7", {{c, k1x1}, {c, k1x7}, {192, k7x1}})
            .branch("7x7dbl", {{c, k1x1}, {c, k7x1}, {c, k1x7}, {c, k7x1}, {192, k1x7}})
            .join_with_average(192);
  }
  x = Mixed{g, "Mixed_7a", x}
          .branch("3x3", {{192, k1x1}, {320, kHalving}})
          .branch("7x7x3", {{192, k1x1}, {192, k1x7}, {192, k7x1}, {192, kHalving}})
          .join_with_maximum();
  for (const char* name : {"Mixed_7b", "Mixed_7c"}) {
    x = Mixed{g, name, x}
            .branch("1x1", {{320, k1x1}})
            .branch("3x3_1", {{384, k1x1}})
            .fork("3x3_2", {384, k1x3}, {384, k3x1})
            .branch("3x3dbl", {{448, k1x1}, {384, k3x3}})
            .fork("3x3dbl_3", {384, k1x3}, {384, k3x1})
            .join_with_average(192);
  }
  return g.linear("fc", g.dropout("dropout", g.global_average_pool("avgpool", x), 0.5F), classes);
}

}  // namespace lockstep
