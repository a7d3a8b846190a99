#include <cmath>

#include "common/base/random.h"
#include "experiments/report/difference/gate.h"
#include "tests/report/made_up_results.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

using Verdict = Summary::Verdict;

proto::Results run_of(const std::vector<double>& step_ms, const std::string& origin = "measured") {
  proto::Results results = make_results({"ring"}, {2}, step_ms.size());
  results.set_origin(origin);
  add_repeats(results, "ring", 2, step_ms);
  return results;
}

Gate gate_of(const proto::Results& before, const proto::Results& after) { return {compare_runs(before, after), 0.05}; }

std::vector<double> noisy(const Random& random, int count, double centre, double noise) {
  std::vector<double> samples(count);
  for (int index = 0; double& sample : samples) sample = centre * std::exp(noise * random.normal(index++));
  return samples;
}

}  // namespace

TEST_CASE("a change has Welch's interval on the log times") {
  // Worked out with mpmath, from the incomplete beta function.
  const Difference difference = compare_runs(run_of({100, 104, 97}), run_of({118, 131, 109, 125, 122}));
  REQUIRE(difference.changes.size() == 1);
  const Difference::Change& change = difference.changes[0];
  CHECK(change.speed->value == Approx(0.8304212));
  CHECK(change.speed->interval->low == Approx(0.7588290));
  CHECK(change.speed->interval->high == Approx(0.9087678));
  CHECK(change.verdict == Verdict::kSlower);
  CHECK_THAT(format_difference(difference), ContainsSubstring("-17.0%  -24.1% to -9.1%") &&
                                                !ContainsSubstring("warning") &&
                                                ContainsSubstring("Of 1 row: 1 slower.\n"));
}

TEST_CASE("the interval of a change holds the truth 19 times in 20, with unequal repeats and noise") {
  constexpr int kRuns = 2000;
  const auto [old_count, new_count, new_noise] =
      GENERATE(table<int, int, double>({{3, 3, 0.03}, {3, 3, 0.09}, {3, 10, 0.09}, {10, 4, 0.09}, {5, 5, 0.03}}));
  int held = 0;
  for (int run = 0; run < kRuns; ++run) {
    const Interval interval = *estimate_quotient(noisy(Random(run).fork("old"), old_count, 100, 0.03),
                                                 noisy(Random(run).fork("new"), new_count, 125, new_noise))
                                   .interval;
    held += interval.low <= 0.8 && 0.8 <= interval.high ? 1 : 0;
  }
  CAPTURE(old_count, new_count, new_noise);
  CHECK(1.0 * held / kRuns == Approx(0.95).margin(0.025));
}

TEST_CASE("the gate agrees with a t-test by hand") {
  // Both runs have the log times m - s, m and m + s, so the test has 4 degrees of freedom, whose quantile is in any
  // table.
  for (const double spread : {0.0, 0.004, 0.02, 0.1}) {
    for (const double speed : {0.5, 0.8, 0.93, 0.949, 0.951, 0.99, 1.0, 1.3}) {
      const auto times = [&](double ms) { return std::vector{ms * std::exp(-spread), ms, ms * std::exp(spread)}; };
      const double factor = std::exp(2.7764 * spread * std::sqrt(2.0 / 3));
      const bool regressed = speed < 0.95 && speed * factor < 1;
      const Gate gate = gate_of(run_of(times(100)), run_of(times(100 / speed)));
      CAPTURE(spread, speed);
      CHECK(gate.passes() == !regressed);
      CHECK(gate.doubts.size() == (!regressed && speed / factor < 0.95 ? 1 : 0));
    }
  }
}

TEST_CASE("the gate seldom fails for noise, and catches a real loss") {
  constexpr int kRuns = 400;
  const auto failures = [](double noise, double speed) {
    int failed = 0;
    for (int run = 0; run < kRuns; ++run) {
      failed += gate_of(run_of(noisy(Random(run).fork("old"), 3, 100, noise)),
                        run_of(noisy(Random(run).fork("new"), 3, 100 / speed, noise)))
                        .passes()
                    ? 0
                    : 1;
    }
    return failed;
  };
  CHECK(failures(0.01, 1) == 0);
  CHECK(failures(0.2, 1) <= kRuns / 25);
  CHECK(failures(0.01, 0.9) >= kRuns * 98 / 100);
}

TEST_CASE("the gate fails for a row that was ok and is no longer") {
  const proto::Results before = run_of({100, 101, 102});
  for (const auto& [status, text] :
       {std::pair(proto::TrialResult::FAILED, "now failed"), std::pair(proto::TrialResult::WRONG, "now wrong")}) {
    proto::Results after = before;
    after.mutable_trials(1)->set_status(status);
    CHECK(gate_of(before, after).failures == std::vector{std::string("ring at 2 workers: was ok, ") + text});
  }
  CHECK_THAT(gate_of(before, make_results({"ring"}, {2}, 3)).format(), ContainsSubstring("now skipped"));

  proto::Results wider = make_results({"ring", "tree"}, {2}, 3);
  add_repeats(wider, "ring", 2, {100, 101, 102});
  add_repeats(wider, "tree", 2, {900, 901, 902});
  CHECK(gate_of(wider, before).failures == std::vector<std::string>{"tree at 2 workers: only in the old run"});
  CHECK(gate_of(before, wider).passes());
  CHECK_THAT(format_difference(compare_runs(before, wider)), ContainsSubstring("only in the new run"));
}

TEST_CASE("the gate does not pass what it cannot judge") {
  const proto::Results sound = run_of({100, 101, 102});
  CHECK_THAT(gate_of(sound, run_of({100})).format(),
             ContainsSubstring("fails: ring at 2 workers cannot be judged: one repeat"));
  CHECK_FALSE(gate_of(run_of({100}), sound).passes());
  CHECK_FALSE(gate_of(make_results({"ring"}, {2}, 3), sound).passes());
  proto::Results lagged = sound;
  lagged.mutable_trials(0)->add_warnings("emulation-lagged");
  CHECK_FALSE(gate_of(sound, lagged).passes());

  proto::Results exchange = make_exchange({"ring"}, {2}, {1024}, 1);
  add_exchange(exchange, "ring", 2, 1024, {1, 1, 1, 1});
  CHECK_FALSE(gate_of(sound, exchange).passes());
  CHECK_THAT(format_difference(compare_runs(sound, exchange)), ContainsSubstring("nothing to compare"));

  CHECK_THAT(
      gate_of(run_of({100, 120}), run_of({110, 150})).format(),
      ContainsSubstring("undecided: ring at 2 workers") && ContainsSubstring("passes, but 1 row may have lost more"));
}

TEST_CASE("emulated runs differ only beyond the emulation's own error") {
  const auto verdict = [](double ms, const char* origin) {
    return compare_runs(run_of({100, 100}, origin), run_of({ms, ms}, origin)).changes.at(0).verdict;
  };
  CHECK(verdict(101.5, "replayed") == Verdict::kSlower);
  CHECK(verdict(101.5, "emulated") == Verdict::kNoDetectableDifference);
  CHECK(verdict(102.5, "emulated") == Verdict::kSlower);
  CHECK(verdict(100, "replayed") == Verdict::kNoDetectableDifference);
}

TEST_CASE("exchanges are compared size by size") {
  const auto sweep = [](double large_ms) {
    proto::Results results = make_exchange({"ring"}, {2}, {1024, 4096}, 2);
    for (int repeat = 0; repeat < 2; ++repeat) {
      add_exchange(results, "ring", 2, 1024, {1, 1, 1, 1});
      add_exchange(results, "ring", 2, 4096, std::vector(4, large_ms));
    }
    return results;
  };
  CHECK(gate_of(sweep(4), sweep(5)).failures ==
        std::vector<std::string>{"ring at 2 workers and 4 KiB: -20.0% in speed, 95% interval -20.0% to -20.0%"});
}

TEST_CASE("set-ups that differ are named, and a larger batch is no regression") {
  proto::Results before = run_of({100, 101});
  (*before.mutable_experiment()->mutable_arms(0)->mutable_settings())["wire"] = "fp32";
  proto::Results after = make_results({"ring"}, {2}, 3);
  after.set_origin("replayed");
  after.mutable_experiment()->mutable_work()->set_batch(16);
  after.mutable_experiment()->mutable_links()->set_link_rate(1.25e9);
  (*after.mutable_experiment()->mutable_arms(0)->mutable_settings())["wire"] = "bf16";
  after.mutable_machine()->set_cores(4);
  (*after.mutable_libraries())["oneDNN"] = "3.1";
  add_repeats(after, "ring", 2, {200, 201, 202});
  const Difference difference = compare_runs(before, after);
  CHECK(difference.differences ==
        std::vector<std::string>{"arm ring, wire: fp32 → bf16", "libraries, oneDNN: not set → 3.1",
                                 "links, link rate: not set → 10 Gbit/s", "machine, cores: 2 → 4",
                                 "trials, origin: measured → replayed", "work, batch: 8 → 16"});
  CHECK(difference.changes.at(0).speed->value == Approx(1).margin(1e-4));
  CHECK_THAT(format_difference(difference), ContainsSubstring("warning: the set-ups differ"));
}

}  // namespace lockstep::test
