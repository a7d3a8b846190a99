#include <bit>
#include <cmath>

#include <hwy/targets.h>

#include "common/base/error.h"
#include "common/base/random.h"
#include "common/device/host_device.h"
#include "common/device/host_math.h"
#include "common/optimizer/optimizer.h"
#include "common/optimizer/rate_schedule.h"
#include "common/wire/wire.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

template <class Body>
void on_every_instruction_set(const Body& body) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    INFO(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// By the definition of the format, in double precision.
double round_by_definition(Wire wire, double value) {
  const int digits = wire == Wire::fp16 ? 11 : 8;
  const int least_exponent = wire == Wire::fp16 ? -14 : -126;
  const int beyond_exponent = wire == Wire::fp16 ? 16 : 128;
  if (value == 0 || !std::isfinite(value)) return value;
  const double spacing = std::ldexp(1, std::max(std::ilogb(value), least_exponent) - digits + 1);
  const double rounded = std::nearbyint(value / spacing) * spacing;
  return std::abs(rounded) >= std::ldexp(1, beyond_exponent) ? std::copysign(INFINITY, value) : rounded;
}

/// Every 16-bit value's neighbourhood and ties, and seeded bit patterns.
std::vector<float> awkward_floats() {
  std::vector<float> values{70000, 65519.99F, 65520, 0x1p-25F, 0x1.000002p-25F, 0x1.8p-24F, INFINITY, NAN};
  for (std::uint32_t high = 0; high < 0x10000; high += 7) {
    for (const std::uint32_t low : {0x0U, 0x0fffU, 0x1000U, 0x1001U, 0x3000U, 0x7fffU, 0x8000U, 0x8001U, 0xffffU}) {
      values.push_back(std::bit_cast<float>(high << 16 | low));
    }
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(Random(3).bits(high))));
  }
  return values;
}

}  // namespace

TEST_CASE("narrowing rounds to nearest even, on every instruction set") {
  const Wire wire = GENERATE(Wire::fp16, Wire::bf16);
  const std::vector<float> values = awkward_floats();
  on_every_instruction_set([&] {
    std::vector<std::uint16_t> narrowed(values.size());
    std::vector<float> widened(values.size());
    narrow(wire, narrowed, values);
    widen(wire, widened, narrowed);
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double expected = round_by_definition(wire, values[i]);
      const bool same = widened[i] == expected && std::signbit(widened[i]) == std::signbit(expected);
      if (!(std::isnan(expected) ? std::isnan(widened[i]) : same)) ++wrong;
    }
    CHECK(wrong == 0);
  });
}

TEST_CASE("the 16-bit formats have their standard encodings") {
  const std::array values{1.0F, -2.0F, 65504.0F, 0x1p-24F};
  std::array<std::uint16_t, 4> bits{};
  narrow(Wire::fp16, bits, values);
  CHECK(bits == std::array<std::uint16_t, 4>{0x3c00, 0xc000, 0x7bff, 0x0001});
  narrow(Wire::bf16, bits, values, 2);
  CHECK(bits == std::array<std::uint16_t, 4>{0x4000, 0xc080, 0x4800, 0x3400});
}

TEST_CASE("SGD gives the same bits on every instruction set, however the arena is cut") {
  const bool nesterov = GENERATE(false, true);
  std::vector<std::vector<float>> results;
  on_every_instruction_set([&] {
    std::vector<float> weights(101);
    std::vector<float> velocity(101, 0.3F);
    std::vector<float> gradient(101);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      weights[i] = Random(1).normal(i);
      gradient[i] = Random(2).normal(i);
    }
    const SgdStep step{0.1F, 0.9F, 0.01F, 1.0F / 3, nesterov};
    const std::size_t cut = 1 + 6 * results.size();
    host_math::sgd(step, std::span(weights).first(cut), velocity, gradient);
    host_math::sgd(step, std::span(weights).subspan(cut), std::span(velocity).subspan(cut),
                   std::span(gradient).subspan(cut));
    results.push_back(weights);
  });
  for (const auto& result : results) CHECK(result == results[0]);
}

TEST_CASE("the optimizer is PyTorch's SGD") {
  // Worked by hand: g = 1 + 0.5 w. Step 1: v = 2, w = 1.8. Step 2: v = 1.8 + 1.9, w = 1.43.
  const auto device = make_host_device();
  const auto stream = device->make_stream();
  CarriedState carried;
  Optimizer optimizer(*device, {UpdateRule::Kind::sgd, 0.1F, 0.9F, 0.5F}, 1, carried, deadline_in(Seconds(5)));
  std::array weights{2.0F};
  const std::array sum_of_four{4.0F};
  optimizer.apply(*stream, 0, {}, weights, sum_of_four, 0.25F);
  CHECK(weights[0] == Approx(1.8));
  optimizer.apply(*stream, 1, {}, weights, sum_of_four, 0.25F);
  CHECK(weights[0] == Approx(1.43));
  CHECK(carried.at(0)[0] == Approx(3.7));
}

TEST_CASE("the rate is constant unless asked, and scales with the global batch") {
  using enum RateRecipe::Scaling;
  for (const std::size_t step : {0, 50, 99}) {
    CHECK(RateSchedule({.base_rate = 0.3}, 4096, 0, 100).at(step) == 0.3);
    CHECK(RateSchedule({.scaling = linear}, 4096, 0, 100).at(step) == Approx(1.6));
    CHECK(RateSchedule({.base_batch = 64, .scaling = sqrt}, 4096, 0, 100).at(step) == Approx(0.8));
    CHECK(RateSchedule({.scaling = linear, .warmup_epochs = 5}, 64, 10, 100).at(step) == Approx(0.025));
  }
}

TEST_CASE("Goyal's recipe for a batch of 8,192 is PyTorch's LinearLR chained with MultiStepLR") {
  constexpr int kEpoch = 156;
  const RateSchedule schedule({.scaling = RateRecipe::Scaling::linear,
                               .warmup_epochs = 5,
                               .decay = RateRecipe::Decay::step,
                               .decay_epochs = {30, 60, 80}},
                              8192, kEpoch, 90 * kEpoch);
  CHECK(schedule.peak() == Approx(3.2));
  // PyTorch makes each rate from the one before.
  const double start_factor = 1.0 / 32;
  double rate = 0.1;
  double largest_error = std::abs(schedule.at(0) / rate - 1);
  for (int step = 1; step < 90 * kEpoch; ++step) {
    if (step <= 5 * kEpoch)
      rate *= 1 + (1 - start_factor) / (5 * kEpoch * start_factor + (step - 1) * (1 - start_factor));
    if (step == 30 * kEpoch || step == 60 * kEpoch || step == 80 * kEpoch) rate *= 0.1;
    largest_error = std::max(largest_error, std::abs(schedule.at(step) / rate - 1));
  }
  CHECK(largest_error < 1e-10);
  CHECK(schedule.at(90 * kEpoch - 1) == Approx(0.0032));
}

TEST_CASE("cosine decay is PyTorch's CosineAnnealingLR, after the warm-up") {
  const RateRecipe recipe{
      .scaling = RateRecipe::Scaling::linear, .warmup_epochs = 0.5, .decay = RateRecipe::Decay::cosine};
  const RateSchedule schedule(recipe, 1024, 8, 24);
  CHECK(schedule.at(1) == Approx(0.175));
  double rate = 0.4;
  for (int since = 0; since < 20; ++since) {
    CHECK(schedule.at(4 + since) == Approx(rate));
    rate *= (1 + std::cos((since + 1) * std::numbers::pi / 20)) / (1 + std::cos(since * std::numbers::pi / 20));
  }
  CHECK(schedule.at(30) == 0);
  CHECK(RateSchedule(recipe, 1024, 8, 3).at(2) == Approx(0.25));  // a run that ends within its warm-up
}

TEST_CASE("a rate recipe that makes no sense is refused") {
  const auto schedule = [](const RateRecipe& recipe, std::size_t epoch = 10) {
    return RateSchedule(recipe, 1, epoch, 9);
  };
  CHECK_THROWS_SAYING(schedule({.base_rate = NAN}), InputError, "learning rate");
  CHECK_THROWS_SAYING(schedule({.base_batch = 0}), InputError, "base batch");
  CHECK_THROWS_SAYING(schedule({.warmup_epochs = -1}), InputError, "not negative");
  CHECK_THROWS_SAYING(schedule({.warmup_epochs = 1}, 0), InputError, "this data has none");
  CHECK_THROWS_SAYING(schedule({.decay = RateRecipe::Decay::step}), InputError, "needs its epochs");
  CHECK_THROWS_SAYING(schedule({.decay_epochs = {3}}), InputError, "no other decay");
  CHECK_THROWS_SAYING(schedule({.decay_factor = 10}), InputError, "from 0 to 1");
}

}  // namespace lockstep::test
