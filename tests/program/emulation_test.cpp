// Emulated links. They can only be slower than their rates, so these tests hold times from below and not from above.
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "common/base/files.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/cli/interpret.h"
#include "experiments/emulation/emulator.h"
#include "experiments/presets/singa.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/results_store.h"
#include "tests/program/program.h"
#include "tests/support/catch.h"

#define SKIP_WITHOUT_NAMESPACES()         \
  try {                                   \
    require_emulation_works();            \
  } catch (const InputError& forbidden) { \
    SKIP(forbidden.what());               \
  }

namespace lockstep::test {
namespace {

// A fixed scale, so that a busy machine does not make them run again.
const std::string kOnce = " --warmup 1 --steps 2 --repeats 1 --shrink 8 --slowdown 0.5 --out run --verbose ";

std::vector<std::string> own_interfaces() {
  std::vector<std::string> names;
  std::ifstream file("/proc/self/net/dev");
  for (std::string line; std::getline(file, line);) names.push_back(line.substr(0, line.find(':')));
  return names;
}

}  // namespace

TEST_CASE("emulated links hold every socket backend to its bound") {
  SKIP_WITHOUT_NAMESPACES();
  std::map<std::string, double> gradients_on_link{{"ps", 3},
                                                  {"ps:servers=hosts", 1.5},
                                                  {"ring", 1.5},
                                                  {"ps:placement=dedicated", 4},
                                                  {build_path("tests/libtorus.so"), 1.5}};
  if (std::filesystem::exists(build_path("lib/lockstep/gloo.so"))) gradients_on_link["gloo"] = 1.5;
  std::string arms;
  for (const auto& entry : gradients_on_link) arms += " " + entry.first;
  Lockstep run("exchange" + arms + " --workers 4 --bytes 10MB --link 1Gbit/s" + kOnce);
  REQUIRE(run.wait() == 0);
  for (const auto& [arm, gradients] : gradients_on_link) {
    INFO(arm);
    const CsvRow row = run.result(arm, 4);
    CHECK(row.at("origin") == "emulated");
    CHECK(number(row, "bytes") == 10e6);
    CHECK(number(row, "busiest_link_bytes") == Approx(gradients * 10e6).epsilon(0.001));
    CHECK(number(row, "bound_ms") == Approx(gradients * 80).epsilon(0.001));
    CHECK(number(row, "exchange_ms") >= 0.99 * gradients * 80);
  }
}

TEST_CASE("links inside a host count too, and a replay's times come back at full scale") {
  SKIP_WITHOUT_NAMESPACES();
  const std::string serial = "ps:servers=hosts,aggregate=host,relay=first,phases=serial";
  Lockstep run("compare " + serial +
               " --replay 100ms --model resnet18 --overlap off --workers 4 --workers-per-host 2 "
               "--link 4Gbit/s --host-link 8Gbit/s --straggler 3:20ms" +
               kOnce);
  REQUIRE(run.wait() == 0);
  const CsvRow row = run.result(serial, 4);
  const double network_ms = 4 * 11'689'512 / 0.5e6;
  CHECK(number(row, "bound_ms") == Approx(network_ms).epsilon(0.001));
  CHECK(number(row, "compute_ms") >= 105);
  CHECK(number(row, "step_ms") >= 0.9 * (120 + 2 * network_ms));  // up and down inside the host take as long again
  CHECK_THAT(row.at("warnings"), !ContainsSubstring("oversubscribed"));
}

TEST_CASE("a scale that no machine could keep up with is marked, and gives no verdict") {
  SKIP_WITHOUT_NAMESPACES();
  Lockstep run(
      "exchange ring tree --workers 2 --bytes 20MB --link 100Gbit/s --shrink 1 --slowdown 0.01 --repeats 2 --out run");
  REQUIRE(run.wait() == 0);
  CHECK_THAT(run.result("ring", 2).at("warnings"), ContainsSubstring("emulation-lagged"));
  CHECK(read_csv(run.path("run/pairs.csv")).at(0).at("verdict").empty());
  CHECK_THAT(run.output(), ContainsSubstring("did not keep up"));
}

TEST_CASE("real compute runs at full scale over slow links") {
  SKIP_WITHOUT_NAMESPACES();
  Lockstep run("train ring" + kSmall + "--batch 2 --workers 2 --steps 1 --link 1Gbit/s");
  REQUIRE(run.wait() == 0);
  CHECK(number(run.result("ring", 2), "exchange_ms") >= 0.98 * number(run.result("ring", 2), "bound_ms"));
  CHECK(read_results(run.path("run")).trials(0).emulation().shrink() == 1);
}

TEST_CASE("what emulated links cannot bind or carry is refused before it starts") {
  const auto [words, reason] = GENERATE(table<std::string, std::string>({
      {"exchange shm --host-link 10Gbit/s", "only the IP sockets"},
      {"exchange ring --link 1Gbit/s --workers-per-host 4 --workers 2", "give --host-link"},
      {"exchange ps:placement=dedicated --host-link 10Gbit/s", "give the --link"},
      {"compare ring --engine onednn --workers 2 --link 10Tbit/s", "give --replay"},
  }));
  Lockstep run(words);
  CHECK(run.wait() == 2);
  CHECK_THAT(run.log(), ContainsSubstring(reason));
}

TEST_CASE("an emulation leaves nothing behind, even if it is killed") {
  SKIP_WITHOUT_NAMESPACES();
  const std::vector<std::string> interfaces = own_interfaces();
  Lockstep run("exchange " + faulty("fault=stop,step=1") + " --workers 3 --bytes 1MB --link 1Gbit/s" + kOnce);
  const std::string theirs = std::filesystem::read_symlink(fmt::format("/proc/{}/ns/net", run.wait_for_stopped_rank()));
  CHECK(theirs != std::filesystem::read_symlink("/proc/self/ns/net"));
  CHECK(own_interfaces() == interfaces);
  kill(run.id(), SIGKILL);
  CHECK(run.wait() == -SIGKILL);
  CHECK_FALSE(run.left_ranks_behind());
}

TEST_CASE("it needs no privileges, and where namespaces are forbidden it says what to change") {
  SKIP_WITHOUT_NAMESPACES();
  const ScratchFolder folder;
  const auto status_under = [&](const std::string& wrapper) {
    const std::string command = fmt::format(
        "{} '{}' exchange ring --workers 2 --bytes 4MB --link 1Gbit/s --out '{}' {} >'{}' 2>&1", wrapper,
        build_path("bin/lockstep"), folder / "run", "--warmup 0 --steps 1 --repeats 1 --slowdown 1", folder / "log");
    const int status = std::system(command.c_str());
    return WEXITSTATUS(status);
  };
  if (std::system("unshare -Ur unshare -Ur true") != 0) SKIP("user namespaces cannot be nested here");
  // The limit is that of a user namespace made for this test.
  const std::string forbidding = R"(unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"' sh)";
  CHECK(status_under(forbidding) == 2);
  CHECK_THAT(read_file(folder / "log", kMiB), ContainsSubstring("user.max_net_namespaces"));
  CHECK_THAT(read_file(folder / "log", kMiB), ContainsSubstring("lockstep predict"));
  CHECK_FALSE(std::filesystem::exists(folder / "run"));
  const std::string chart = fmt::format("{} '{}' reproduce singa --quick --out '{}' >/dev/null 2>&1", forbidding,
                                        build_path("bin/lockstep"), folder / "singa");
  REQUIRE(std::system(chart.c_str()) == 0);
  CHECK(read_csv(folder / "singa/results.csv").back().at("origin") == "predicted");
  REQUIRE(status_under("unshare --map-user=1000 --map-group=1000") == 0);
  CHECK(number(read_csv(folder / "run/results.csv").at(0), "exchange_ms") >= 0.98 * 32);
}

TEST_CASE("reproduce keeps its two systems apart, and report redraws it") {
  SKIP_WITHOUT_NAMESPACES();
  Lockstep run("reproduce singa --quick --workers 2 --steps 1 --shrink 128 --slowdown 1 --out run");
  REQUIRE(run.wait() == 0);
  const std::vector<CsvRow> bars = read_csv(run.path("run/published.csv"));
  REQUIRE(bars.size() == 2);
  CHECK((bars[0].at("system") == "SINGA" && bars[0].at("published") == "88.6" && bars[1].at("system") == "TensorFlow"));
  if (run.result("ring", 2).at("warnings").find("emulation-lagged") == std::string::npos) {
    CHECK(bars[0].at("ours") == run.result("ring", 2).at("images_per_s"));
    CHECK(number(bars[0], "error") == Approx(number(bars[0], "ours") / 88.6 - 1));
  } else {
    CHECK(bars[0].at("ours").empty());
  }
  CHECK(number(run.result("ring", 2), "compute_ms") >= 703.3);
  const std::vector<CsvRow> pairs = read_csv(run.path("run/pairs.csv"));
  REQUIRE(pairs.size() == 1);
  CHECK(pairs[0].at("baseline") == "ps");

  const std::string chart = read_file(run.path("run/chart.svg"), kMiB);
  CHECK_THAT(chart, ContainsSubstring("published: SINGA and TensorFlow"));
  Lockstep report("report " + run.path("run"));
  CHECK(report.wait() == 0);
  CHECK(report.output() == run.output());
  CHECK(read_file(run.path("run/chart.svg"), kMiB) == chart);
}

TEST_CASE("the preset's in-host rate is the least-squares fit to the published points on one host") {
  double bytes_squared = 0;
  double bytes_by_seconds = 0;
  const proto::Reproduction chart = singa_chart();
  for (const proto::Reproduction::Series& series : chart.series()) {
    for (const proto::Reproduction::Point& point : series.published()) {
      const double n = point.workers();
      if (n > 8) continue;
      const double bytes = 102'228'128 * 2 * (n - 1) / (series.arm() == "ring" ? n : 1);
      bytes_squared += bytes * bytes;
      bytes_by_seconds += bytes * (32 * n / point.images_per_s() - 32 / series.published(0).images_per_s());
    }
  }
  Registry registry = standard_registry();
  const proto::Experiment experiment =
      interpret({.command = "compare", .given = {{"--cluster", "p2.8xlarge"}}}, {}, registry);
  CHECK(experiment.links().host_link_rate() == Approx(bytes_squared / bytes_by_seconds).epsilon(0.005));
}

}  // namespace lockstep::test
