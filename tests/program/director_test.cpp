#include "experiments/cli/interpret.h"
#include "experiments/director/check.h"
#include "experiments/director/plan.h"
#include "experiments/rank/catalogue.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

proto::Experiment experiment_for(const Options& options, int cores, Registry& registry) {
  proto::Machine machine;
  machine.set_cores(cores);
  return interpret(options, machine, registry);
}

/// Two workers whose gradients are 1 and 3, at a weight of 1.
std::vector<proto::Report> reports_ending_at(float weight) {
  std::vector<proto::Report> reports(2);
  for (int rank = 0; rank < 2; ++rank) {
    proto::BucketSample& sample = *reports[rank].add_samples();
    sample.add_index(5);
    sample.add_weights_before(1);
    sample.add_gradient(static_cast<float>(1 + 2 * rank));
    sample.add_weights_after(weight);
  }
  return reports;
}

}  // namespace

TEST_CASE("every worker count gets the same threads, as many as the largest can have") {
  Registry registry = standard_registry();
  const auto sweep = experiment_for({.command = "compare", .given = {{"--workers", " 4, 1,2"}}}, 16, registry);
  CHECK(sweep.compute().threads() == 4);
  CHECK(std::ranges::equal(sweep.workers(), std::array{1U, 2U, 4U}));
  CHECK(experiment_for({.command = "compare", .given = {{"--workers", "8"}}}, 2, registry).compute().threads() == 1);
}

TEST_CASE("a typed none is the control only if it has the control's settings") {
  Registry registry = standard_registry();
  const auto plain = experiment_for({.command = "compare", .operands = {"ring", "none", "none"}}, 2, registry);
  REQUIRE(plain.arms_size() == 3);
  CHECK((plain.arms(1).control() && !plain.arms(2).control()));
  const auto altered = experiment_for({.command = "compare", .operands = {"none:overlap=off"}}, 2, registry);
  REQUIRE(altered.arms_size() == 2);
  CHECK((altered.arms(1).control() && altered.arms(1).implicit()));
}

TEST_CASE("each repeat runs every arm once at every count, and none is favoured by the order") {
  Registry registry = standard_registry();
  const Options options{.command = "compare", .given = {{"--workers", "2"}, {"--repeats", "300"}}};
  const auto plan = plan_trials(experiment_for(options, 2, registry), registry, "");
  REQUIRE(plan.size() == 300 * 4);
  int ps_first = 0;
  for (std::size_t repeat = 0; repeat < 300; ++repeat) {
    std::map<std::string, std::size_t> place;
    for (const proto::Trial& trial : std::span(plan).subspan(4 * repeat, 4)) {
      REQUIRE(trial.repeat() == repeat);
      place[trial.arm() + std::to_string(trial.workers())] = trial.index();
    }
    REQUIRE(place.size() == 4);
    if (place.at("ps2") < place.at("ring2")) ++ps_first;
  }
  CHECK(ps_first == Approx(150).margin(30));
}

TEST_CASE("the check of the first update allows the wire's rounding and no more") {
  Registry registry = standard_registry();
  const auto passes = [&](const std::string& arm, float weight) {
    return !find_fault(reports_ending_at(weight), parse_arm(arm, registry), {UpdateRule::Kind::sgd, 0.1F, 0.9F, 0.5F});
  };
  CHECK(passes("ring", 0.75F));  // 1 - 0.1 (2 + 0.5)
  CHECK_FALSE(passes("ring", 0.75001F));
  CHECK_FALSE(passes("ring", 0.55F));  // the sum, not the mean
  CHECK_FALSE(passes("ring", NAN));
  CHECK(passes("ring:wire=bf16", 0.751F));
  CHECK_FALSE(passes("ring:wire=fp16", 0.752F));
  CHECK_FALSE(passes("ps:wire=bf16", 1));  // no update at all
  CHECK(passes("none", 1));
}

TEST_CASE("the check of the first update follows the recipe") {
  Registry registry = standard_registry();
  UpdateRule rule{UpdateRule::Kind::sgd, 0.1F, 0.9F, 0.5F};
  const auto passes = [&](float weight) {
    return !find_fault(reports_ending_at(weight), parse_arm("ring", registry), rule);
  };
  rule.nesterov = true;
  CHECK((passes(0.525F) && !passes(0.75F)));  // 1 - 0.1 (1 + 0.9) (2 + 0.5)
  rule.undecayed = {{0, 5}, {6, 1}};
  CHECK(passes(0.525F));
  rule.undecayed = {{5, 1}};
  CHECK((passes(0.62F) && !passes(0.525F)));
  rule.schedule.emplace(RateRecipe{.scaling = RateRecipe::Scaling::linear}, 512, 0, 1);
  CHECK((passes(0.24F) && !passes(0.62F)));
}

TEST_CASE("the option --no-bn-decay spares the batch norms' parameters, and no others") {
  Registry registry = standard_registry();
  const auto experiment = experiment_for({.command = "compare", .given = {{"--no-bn-decay", ""}}}, 2, registry);
  const std::vector<Range> spared = rule_of(experiment).undecayed;
  for (const Parameter& parameter : graph_of(experiment.work()).parameters) {
    std::size_t overlap = 0;
    for (const Range range : spared) {
      const std::size_t from = std::max(range.offset, parameter.range.offset);
      overlap += std::max(from, std::min(range.end(), parameter.range.end())) - from;
    }
    INFO(parameter.name);
    CHECK(overlap == (parameter.shape.size() == 1 && parameter.name != "fc.bias" ? parameter.range.count : 0));
  }
}

}  // namespace lockstep::test
