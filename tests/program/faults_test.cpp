#include <csignal>
#include <filesystem>
#include <thread>

#include "common/base/time.h"
#include "experiments/report/results_store.h"
#include "tests/program/program.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

const std::string kThree = kSmall + "--batch 2 --workers 3 --steps 7 ";

void check_fails(const std::string& arm, const std::string& options, const std::string& status,
                 const std::string& message) {
  Lockstep run("train " + arm + kThree + options);
  CHECK(run.wait() == 1);
  CHECK_THAT(run.log(), ContainsSubstring(message));
  CHECK(run.result(arm, 3).at("status") == status);
  CHECK(run.result(arm, 3).at("images_per_s").empty());
  CHECK_FALSE(run.left_ranks_behind());
}

}  // namespace

TEST_CASE("a killed worker or server is named, with the step") {
  const std::string inner = GENERATE("ps", "ps:transport=tcp", "ring", "ring:transport=zmq");
  check_fails(faulty("fault=kill,rank=1,step=5,inner=" + inner), "", "failed",
              "rank 1 was killed by SIGKILL at step 5");
  if (inner != "ps") return;
  check_fails(faulty("fault=kill,rank=0,step=5,inner=ps"), "", "failed", "rank 0 was killed by SIGKILL at step 5");
  check_fails(faulty("fault=kill,rank=3,step=5,inner=ps:placement=dedicated"), "", "failed",
              "rank 3 (a server) was killed by SIGKILL at step 5");
}

TEST_CASE("a rank's own error outranks the others' lost connections") {
  check_fails(faulty("fault=throw,rank=2,step=1"), "", "failed", "rank 2 failed at step 1: the cable is chewed");
}

TEST_CASE("a rank that is stopped for good is named") {
  const std::string inner = GENERATE("ps", "ring");
  check_fails(faulty("fault=stop,rank=2,step=1,inner=" + inner), "--timeout 3s", "failed", "rank 2 stalled at step 1");
}

TEST_CASE("a rank that hangs but still beats is named, though no abort returns") {
  check_fails(faulty("fault=hang,rank=1,step=2"), "--timeout 3s", "failed", "rank 1 is behind at step 2");
}

TEST_CASE("a rank that is stopped for two seconds finishes") {
  Lockstep run("train " + faulty("fault=stop,rank=1,step=1,inner=ps") + kThree);
  const pid_t stopped = run.wait_for_stopped_rank();
  std::this_thread::sleep_for(Seconds(2));
  kill(stopped, SIGCONT);
  CHECK(run.wait() == 0);
}

TEST_CASE("a healthy step that outlasts the time-out is not taken for death") {
  Lockstep run("train " + faulty("fault=sleep,rank=all,step=1,seconds=4") + kThree + "--timeout 3s");
  CHECK(run.wait() == 0);
}

TEST_CASE("a backend that drops a bucket, or lets a replica drift, is wrong and gets no bar") {
  check_fails(faulty("fault=drop,rank=1"), "", "wrong", "the first update of bucket 1 is wrong");
  check_fails(faulty("fault=drift,rank=2,step=4"), "", "wrong", "rank 2 ended with other weights than rank 0");
}

TEST_CASE("a loss that is not finite is wrong, and stops a run that would take hours") {
  check_fails("ring", "--lr 1e20 --steps 1000000", "wrong", "the loss is not finite on rank ");
}

TEST_CASE("a backend that is slow on first use is marked unsteady without a warm-up") {
  const std::string arm = faulty("fault=sleep,rank=all,seconds=3");
  Lockstep run("train " + arm + kSmall + "--batch 2 --workers 1 --steps 6 --warmup 0");
  CHECK(run.wait() == 0);
  CHECK_THAT(run.result(arm, 1).at("warnings"), ContainsSubstring("unsteady"));
}

TEST_CASE("one arm's failure costs the others nothing") {
  const std::string arm = faulty("fault=kill");
  Lockstep run("compare ring " + arm + kSmall + "--batch 2 --workers 2 --steps 1 --repeats 2");
  CHECK(run.wait() == 1);
  CHECK(run.result("ring", 2).at("status") == "ok");
  CHECK(run.result("ring", 2).at("trials") == "2");
  CHECK(run.result(arm, 2).at("status") == "failed");
}

TEST_CASE("however the launcher ends, no rank is left and finished trials are kept") {
  const int signal = GENERATE(SIGINT, SIGTERM, SIGKILL);
  // With this seed the ring runs first.
  Lockstep run("train ring " + faulty("fault=stop") + kSmall + "--batch 2 --workers 2 --steps 2 --seed 2");
  run.wait_for_stopped_rank();
  kill(run.id(), signal);
  CHECK(run.wait() == (signal == SIGKILL ? -SIGKILL : 1));
  CHECK_FALSE(run.left_ranks_behind());
  CHECK(read_results(run.path("run")).trials_size() == 1);
  CHECK(run.result("ring", 2).at("status") == "ok");
  for (const auto& entry : std::filesystem::directory_iterator(run.path("run"))) {
    CHECK_THAT(entry.path().filename().string(), !ContainsSubstring("draft"));
  }
}

}  // namespace lockstep::test
