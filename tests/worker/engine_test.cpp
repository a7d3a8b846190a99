#include <hwy/targets.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <thread>

#include "common/base/error.h"
#include "tests/support/catch.h"
#include "tests/support/paths.h"
#include "tests/worker/odd_graphs.h"
#include "tests/worker/parity/parity.h"
#include "tests/worker/parity/passes.h"
#include "tests/worker/replica.h"
#include "worker/data/data_set.h"
#include "worker/engine/memory_plan.h"
#include "worker/engine/onednn/winograd.h"
#include "worker/model/builder.h"
#include "worker/model/models.h"

namespace lockstep::test {
namespace {

/// ReLU and max pool have kinks, which spoil a difference that straddles one. Then a shorter one on either side must
/// do.
bool agrees_with_a_difference(Replica& replica, std::size_t i) {
  const float weight = replica.state.weights[i];
  const auto agrees_between = [&](float low, float high) {
    replica.state.weights[i] = weight + high;
    const double above = replica.forward();
    replica.state.weights[i] = weight + low;
    const double below = replica.forward();
    replica.state.weights[i] = weight;
    const double slope = (above - below) / (high - low);
    const double rounding = above * FLT_EPSILON / (high - low);  // of the two losses
    return std::abs(replica.gradients[i] - slope) < 0.002 * std::abs(slope) + rounding;
  };
  return agrees_between(-0x1p-9F, 0x1p-9F) || agrees_between(0, 0x1p-12F) || agrees_between(-0x1p-12F, 0);
}

/// The delayed device's memory starts as NaN, and a second step shows what the first left behind.
void check_against_reference(const Graph& graph, int batch, int threads, double tolerance = 1e-4) {
  Replica expected(graph, "reference", varied_state(graph), batch);
  Replica actual(graph, "onednn", expected.state, batch, threads, make_delayed_device(1, true));
  for (int step = 0; step < 2; ++step) {
    CHECK(actual.forward_and_backward() == Approx(expected.forward_and_backward()).epsilon(tolerance));
    CHECK(distance(actual.state.statistics, expected.state.statistics) <=
          tolerance * length(expected.state.statistics));
    // What a later batch norm undoes has a gradient of zero, where only rounding is left to compare.
    const double floor = 0.02 * length(expected.gradients);
    for (const Parameter& parameter : graph.parameters) {
      CAPTURE(step, parameter.name);
      const std::span gradient = parameter.range.of(expected.gradients);
      CHECK(distance(parameter.range.of(actual.gradients), gradient) < tolerance * (length(gradient) + floor));
    }
    std::ranges::reverse(expected.images);
    actual.images = expected.images;
    actual.noise_key = ++expected.noise_key;
    const std::vector<float> logits = expected.evaluate();
    CHECK(distance(actual.evaluate(), logits) < tolerance * length(logits));
  }
}

}  // namespace

TEST_CASE("the reference engine's gradients match finite differences") {
  for (std::uint64_t seed = 0; seed < 2 * kOperations.size(); ++seed) {
    Dice dice(seed);
    const Graph graph = seed < kOperations.size() ? graph_around(kOperations[seed], dice) : tangle(dice);
    Replica replica(graph, "reference", varied_state(graph), 2);
    replica.forward_and_backward();
    for (const Parameter& parameter : graph.parameters) {
      for (int probe = 0; probe < 5; ++probe) {
        const std::size_t i = parameter.range.offset + dice.roll(0, static_cast<int>(parameter.range.count) - 1);
        CAPTURE(seed, graph.name, parameter.name, i, replica.gradients[i]);
        CHECK(agrees_with_a_difference(replica, i));
      }
    }
  }
}

TEST_CASE("loss and running statistics match values worked out on paper") {
  GraphBuilder g("by hand", {1, 1, 2});
  const Graph graph = g.finish(g.batch_norm("norm", kInput));
  for (const std::string& engine : engine_names()) {
    Replica replica(graph, engine, initial_state(graph, 0), 2);
    replica.images = {1, 20, 5, 10};  // normalised: -1, 1 and 1, -1
    replica.labels = {1, 1};
    CHECK(replica.forward() == Approx((std::log1p(std::exp(-2)) + std::log1p(std::exp(2))) / 2));
    // A tenth of the way from 0 to the means, 3 and 15, and from 1 to the unbiased variances, 8 and 50.
    CHECK_THAT(replica.state.statistics, Catch::Matchers::Approx(std::vector{0.3F, 1.5F, 1.7F, 5.9F}));
  }
}

TEST_CASE("each operation of oneDNN matches the reference, with every instruction set") {
  std::uint64_t seed = 0;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int round = 0; round < 3; ++round) {
      for (const std::string& operation : kOperations) {
        Dice dice(++seed);
        CAPTURE(hwy::TargetName(target), operation, seed);
        const int batch = dice.roll(1, 9);
        check_against_reference(graph_around(operation, dice), batch, 1 + round);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("Winograd's convolution matches the reference, with every instruction set") {
  const auto check = [](Shape image, int filters, int pad, int batch, int threads) {
    GraphBuilder g("winograd", {image.height, image.width, 2});
    const int first = g.convolution("first", kInput, image.channels, {});
    const int tested = g.convolution("tested", first, filters, {3, 3, 1, pad, pad});
    const Graph graph = g.finish(g.linear("fc", tested, 3));
    REQUIRE(onednn::suits_winograd(graph.nodes[tested], image, batch));
    check_against_reference(graph, batch, threads, 2e-5);
  };
  Dice dice(1);
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int pad : {0, 1}) {
      const Shape image{dice.roll(9, 13), dice.roll(9, 13), dice.roll(32, 41)};
      CAPTURE(hwy::TargetName(target), pad, image.height, image.width, image.channels);
      check(image, dice.roll(32, 41), pad, 6, 1 + 2 * pad);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
  check({5, 5, 32}, 32, 1, 131, 2);  // more tiles than one run holds
}

TEST_CASE("a large filter gradient matches the reference however the threads divide it") {
  GraphBuilder g("wide", {3, 3, 211});
  const Graph graph =
      g.finish(g.global_average_pool("pool", g.convolution("tested", kInput, 263, Window::centred(3, 2))));
  for (const int threads : {3, 4}) check_against_reference(graph, 2, threads);  // by filters; by filters and rows
}

TEST_CASE("oneDNN matches the reference on tangled graphs") {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    Dice dice(seed);
    CAPTURE(seed);
    check_against_reference(tangle(dice), 3, 1 + static_cast<int>(seed % 2), 1e-3);
  }
}

TEST_CASE("oneDNN matches the reference on ResNet-18") {
  check_against_reference(build_model("resnet18", 33, 7), 2, 2, 1e-3);
}

TEST_CASE("batch norm's variance survives a mean ten thousand times its deviation") {
  GraphBuilder g("offset", {64, 64, 17});
  const Graph graph = g.finish(g.global_average_pool("pool", g.batch_norm("norm", kInput)));
  Replica replica(graph, "onednn", initial_state(graph, 0), 8, 2);
  for (float& pixel : replica.images) pixel += 1e4F;
  replica.forward();
  for (const float variance : graph.nodes[1].running_variance().of(replica.state.statistics)) {
    CHECK(variance == Approx(1).margin(0.005));
  }
}

TEST_CASE("a NaN in the input reaches the loss through ReLU and max pool") {
  for (const std::string operation : {"batch norm, ReLU", "convolution, ReLU", "max pool"}) {
    Dice dice(1);
    const Graph graph = graph_around(operation, dice);
    for (const std::string& engine : engine_names()) {
      Replica replica(graph, engine, initial_state(graph, 0), 2);
      replica.images[0] = NAN;
      CHECK(std::isnan(replica.forward()));
    }
  }
}

TEST_CASE("dropout drops its share, scales the rest, and draws anew for each key and layer") {
  GraphBuilder g("two", {1, 1, 2});
  const Graph graph = g.finish(g.dropout("second", g.dropout("first", kInput, 0.25F), 0.25F));
  const Dropout& first = graph.nodes[1].dropout;
  constexpr int kCount = 100'000;
  double sum = 0;
  std::array<int, 3> dropped{};
  for (int i = 0; i < kCount; ++i) {
    sum += first.factor(0, i);
    if (first.factor(0, i) != 0) continue;
    ++dropped[0];
    dropped[1] += first.factor(1, i) == 0 ? 1 : 0;
    dropped[2] += graph.nodes[2].dropout.factor(0, i) == 0 ? 1 : 0;
  }
  CHECK(sum == Approx(kCount).epsilon(0.01));
  CHECK(dropped[0] == Approx(kCount / 4.0).epsilon(0.03));
  CHECK(dropped[1] == Approx(kCount / 16.0).epsilon(0.05));
  CHECK(dropped[2] == Approx(kCount / 16.0).epsilon(0.05));
}

TEST_CASE("evaluation changes nothing, reads the current weights, and keeps samples apart") {
  Dice dice(3);
  for (int round = 0; round < 5; ++round) {
    const Graph graph = tangle(dice);
    for (const std::string& engine : engine_names()) {
      CAPTURE(round, engine);
      Replica replica(graph, engine, varied_state(graph), 3);
      const float loss = replica.forward_and_backward();
      const ModelState state = replica.state;
      const std::vector<float> gradients = replica.gradients;
      const std::vector<float> before = replica.evaluate();
      CHECK(same_bits(replica.state.weights, state.weights));
      CHECK(same_bits(replica.state.statistics, state.statistics));
      CHECK(same_bits(replica.gradients, gradients));
      CHECK(replica.program->loss() == loss);

      for (float& weight : replica.state.weights) weight *= 0.5F;
      std::vector<float> expected = Replica(graph, engine, replica.state, 3).evaluate();
      CHECK(distance(expected, before) > 0.1 * length(before));
      std::ranges::fill(std::span(replica.images).last(graph.image().size()), NAN);
      std::vector<float> padded = replica.evaluate();
      for (auto* logits : {&expected, &padded}) logits->resize(logits->size() - graph.classes());
      CHECK(same_bits(padded, expected));
    }
  }
}

TEST_CASE("each model matches PyTorch on a forward and a backward pass, and then in evaluation") {
  for (const std::string& model : model_names()) {
    CAPTURE(model);
    const parity::Passes pytorch(model);
    Replica replica(pytorch.graph(), "onednn", pytorch.state(), parity::Passes::kSamples);
    replica.images = pytorch.images();
    replica.labels = pytorch.labels();
    replica.noise_key = parity::Passes::kNoiseKey;
    CHECK(pytorch.loss_error(replica.forward_and_backward()) < 1e-4);
    CHECK(pytorch.gradient_error(replica.gradients) < parity::kTolerance);
    CHECK(pytorch.statistics_error(replica.state.statistics) < 1e-4);
    CHECK(pytorch.logits_error(replica.evaluate()) < 1e-4);
  }
}

TEST_CASE("a bucket is final, and its weights unread, as soon as it is ready") {
  Dice dice(5);
  const auto check = [](const std::string& engine, const Graph& graph) {
    Replica undisturbed(graph, engine, varied_state(graph), 2);
    undisturbed.forward_and_backward();
    Replica replica(graph, engine, undisturbed.state, 2, 1, make_delayed_device(2, true));
    std::vector<float> taken(graph.parameter_count());
    replica.program->forward({replica.images, replica.labels}, *replica.stream);
    for (const Bucket& bucket : plan_buckets(graph, 1)) {
      replica.program->backward_through(bucket.ready_after_node, *replica.stream);
      replica.stream->enqueue([&, range = bucket.range] {
        std::ranges::swap_ranges(range.of(std::span(replica.gradients)), range.of(std::span(taken)));
        std::ranges::fill(range.of(std::span(replica.state.weights)), NAN);
      });
    }
    replica.synchronize();
    CAPTURE(engine, graph.name);
    CHECK(distance(taken, undisturbed.gradients) == 0);
    CHECK(same_bits(replica.gradients, std::vector<float>(taken.size())));
  };
  check("onednn", build_model("resnet18", 33, 7));
  for (int i = 0; i < 5; ++i) {
    for (const std::string& engine : engine_names()) check(engine, tangle(dice));
  }
}

TEST_CASE("programs that run side by side give the same bits") {
  const Graph graph = build_model("resnet18", 40, 10);
  Replica alone(graph, "onednn", initial_state(graph, 1), 3, 2);
  Replica left(graph, "onednn", alone.state, 3, 2);
  Replica right(graph, "onednn", alone.state, 3, 2);
  alone.forward_and_backward();
  {
    const std::jthread other([&] { left.forward_and_backward(); });
    right.forward_and_backward();
  }
  for (const Replica* replica : {&left, &right}) {
    CHECK(same_bits(replica->gradients, alone.gradients));
    CHECK(same_bits(replica->state.statistics, alone.state.statistics));
  }
}

TEST_CASE("an engine refuses what it cannot train") {
  const Graph graph = build_model("resnet18", 32, 10);
  const ModelState state = initial_state(graph, 0);
  CHECK_THROWS_SAYING(make_engine("onedn"), InputError, "did you mean 'onednn'");
  for (const std::string& engine : engine_names()) {
    CHECK_THROWS_SAYING(Replica(graph, engine, state, 1), InputError, "layer4.0.bn1 would see a single value");
    Replica replica(graph, engine, state, 2);
    const Binding bf16{
        graph, *replica.device, 2, 1, "bf16", replica.state.weights, replica.gradients, replica.state.statistics};
    CHECK_THROWS_SAYING(make_engine(engine)->bind(bf16), InputError, "computes in fp32, not 'bf16'");
  }
}

TEST_CASE("ResNet-50's plan needs less memory than its activations alone") {
  const Graph graph = build_model("resnet50", 224, 1000);
  std::size_t activations = 0;
  for (const Node& node : graph.nodes) activations += 32 * node.shape.size();
  const std::size_t pool = plan_memory(graph, 32).pool_size;
  CHECK(pool < activations * 4 / 5);
  CHECK(make_engine("onednn")->memory_bytes(graph, 32) > pool * sizeof(float));
}

TEST_CASE("two steps with three workers match PyTorch's update") {
  const ScratchFolder folder;
  const parity::Inputs inputs = parity::write_parity_inputs(folder.path());
  const Graph graph = build_model(parity::kModel, parity::kImageSize, parity::kClasses);
  const auto data = open_data(inputs.data, {parity::kImageSize, parity::kClasses}, 0);
  ModelState state = load_state(graph, inputs.weights);
  std::vector<std::unique_ptr<Replica>> workers(parity::kWorkers);
  for (auto& worker : workers) worker = std::make_unique<Replica>(graph, "onednn", state, parity::kBatch);

  std::vector<float> velocity(graph.parameter_count());
  const SgdStep sgd{parity::kLr, parity::kMomentum, parity::kWeightDecay, 1.0F / parity::kWorkers};
  for (Step step = 0; step < parity::kSteps; ++step) {
    for (int rank = 0; rank < parity::kWorkers; ++rank) {
      Replica& worker = *workers[rank];
      std::ranges::copy(state.weights, worker.state.weights.begin());
      data->fill({step, rank, parity::kWorkers, parity::kBatch}, worker.images, worker.labels);
      worker.forward_and_backward();
      if (rank > 0) worker.stream->add(workers[0]->gradients, worker.gradients);
    }
    workers[0]->stream->sgd(sgd, state.weights, velocity, workers[0]->gradients);
  }
  save_state(graph, state, folder / "trained.safetensors");
  CHECK(parity::parity_error(inputs.weights, folder / "trained.safetensors") < parity::kTolerance);
}

}  // namespace lockstep::test
