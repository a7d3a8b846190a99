#include <bit>

#include "allreduce/schedules/schedules.h"
#include "common/base/random.h"
#include "common/schedule/traffic.h"
#include "common/schedule/verifier.h"
#include "tests/backends/arms.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

constexpr double kGradient = 1e9;

double busiest(const Topology& topology, const Cluster& cluster) {
  return static_cast<double>(traffic_of(topology, cluster, cluster.workers, kGradient).busiest_link_bytes());
}

int rounds_of(const Topology& topology, const Cluster& cluster) {
  struct Discard final : Schedule {
    explicit Discard(int ranks) : Schedule(ranks) {}
    void take(const Transfer& /*transfer*/) override {}
  } schedule(cluster.workers);
  topology(schedule, cluster);
  return schedule.rounds();
}

}  // namespace

TEST_CASE("every schedule is proved for every worker count and grouping") {
  for (int n = 1; n <= 37; ++n) {
    const Cluster cluster{n, 1 + static_cast<int>(Random(7).below(n, n))};
    INFO(n << " workers, " << cluster.workers_per_host << " a host");
    for (const Topology& topology : std::vector<Topology>{ring, halving, tree, hierarchical, direct}) {
      CHECK_NOTHROW(verify(topology, cluster, n, n % 2 == 0 ? Wire::fp32 : Wire::bf16));
    }
  }
}

TEST_CASE("every layout of servers is proved") {
  Arms arms;
  for (int trial = 0; trial < 150; ++trial) {
    const Random random = Random(8).fork(trial);
    const int n = 1 + static_cast<int>(random.below(0, 12));
    const std::string text =
        "ps:servers=" + std::array<std::string, 4>{"1", "5", "hosts", "workers"}[random.below(1, 4)] +
        ",placement=" + std::array{"colocated", "dedicated", "both"}[random.below(2, 3)] +
        ",aggregate=" + std::array{"none", "host"}[random.below(3, 2)];
    INFO(text << " at " << n);
    CHECK_NOTHROW(arms[text].check({n, 1 + static_cast<int>(random.below(4, n))}, 0));
  }
}

TEST_CASE("each schedule costs what the literature says, for powers of two and between them") {
  for (int n = 2; n <= 37; ++n) {
    INFO(n << " workers");
    const double optimal = 2 * (n - 1) * kGradient / n;
    const int depth = std::bit_width(static_cast<unsigned>(n - 1));
    CHECK(busiest(ring, {n}) == Approx(optimal));
    CHECK(busiest(halving, {n}) == Approx(optimal));
    CHECK(busiest(direct, {n}) == Approx(optimal));
    CHECK(busiest(hierarchical, {3 * n, 3}) == Approx(optimal));
    CHECK(busiest(tree, {n}) <= 2 * kGradient);
    CHECK(rounds_of(ring, {n}) == 2 * (n - 1));
    CHECK(rounds_of(halving, {n}) == 2 * depth);
    CHECK(rounds_of(tree, {n}) <= 2 * depth);
  }
}

TEST_CASE("the executor sends what a schedule says") {
  Arms arms;
  const Arm arm = arms[GENERATE("halving", "tree", "hierarchical")];
  const Cluster cluster{7, 3};
  const auto outcome = run_exchange(arm, {.cluster = cluster, .bucket_lengths = {1260}, .steps = 1});
  CHECK(outcome.busiest_link_bytes(cluster) ==
        traffic_of(arm.backend.topology(arm.settings), cluster, 7, 1260 * sizeof(float)).busiest_link_bytes());
}

}  // namespace lockstep::test
