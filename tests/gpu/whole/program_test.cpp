// The program itself, with the stand-in preloaded. Its times mean nothing, and no test looks at them.
#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

#include <nlohmann/json.hpp>

#include "common/base/files.h"
#include "common/base/units.h"
#include "tests/program/program.h"
#include "tests/program/stripes.h"
#include "tests/support/catch.h"

namespace lockstep::test {
namespace {

/// For programs that start while it lives.
struct FourGpus {
  FourGpus() { setenv("LD_PRELOAD", build_path("tests/liblockstep_standin.so").c_str(), 1); }
  FourGpus(const FourGpus&) = delete;
  FourGpus& operator=(const FourGpus&) = delete;
  ~FourGpus() { unsetenv("LD_PRELOAD"); }
};

const std::string kTiny = " --model resnet18 --image-size 8 --classes 10 --lr 0.001 --repeats 1 --out run ";

}  // namespace

TEST_CASE("on GPUs, compare races ps against nccl with plans that were timed once") {
  const FourGpus gpus;
  Lockstep run("compare --workers 2 --batch 2 --warmup 1 --steps 1 --trace" + kTiny);
  const int status = run.wait();
  INFO(run.log());
  REQUIRE(status == 0);
  CHECK(run.result("ps", 2)["status"] == "ok");
  CHECK(run.result("nccl", 2)["status"] == "ok");
  CHECK_THAT(run.result("nccl", 2)["warnings"], ContainsSubstring("bytes-modelled"));
  CHECK_THAT(run.result("ps", 2)["warnings"], !ContainsSubstring("shared-gpu"));

  const auto results = nlohmann::json::parse(read_file(run.path("run/results.json"), kMiB));
  const auto& compute = results["experiment"]["compute"];
  CHECK(compute["engine"] == "cudnn");
  CHECK(compute["precision"] == "tf32");
  CHECK(compute["cuda_graphs"] == true);
  CHECK(compute["plans"].contains("forward 2x8x8x3 * 64x7x7 stride 2 pad 3x3 tf32"));
  CHECK(results["machine"]["gpus"].size() == 4);
  CHECK(results["libraries"].contains("NCCL"));
  CHECK(results["libraries"].contains("cuDNN"));
  // The same kernels on the same numbers, and a sum of two has one order.
  std::map<std::string, std::string> hashes;
  for (const auto& trial : results["trials"]) hashes[trial["trial"]["arm"]] = trial["ranks"][0]["weights_hash"];
  CHECK(hashes.at("ps") == hashes.at("nccl"));
  const std::string trace = read_file(run.path("run/trace.json"), kMiB);
  for (const char* work : {"to host", "to device", "all-reduce"}) CHECK((trace.find(work) != std::string::npos));
}

TEST_CASE("on GPUs, a run that is killed and resumed ends with the weights of an unbroken one") {
  const std::string arm = GENERATE("ps", "nccl");
  const Stripes data(8);
  const FourGpus gpus;
  const std::string command = "train " + arm + " --data " + data.folder.path() +
                              " --model lenet5 --image-size 12 --workers 2 --batch 4 --epochs 12 --augment crop "
                              "--save w.safetensors --verbose --out run ";
  Lockstep unbroken(command);
  REQUIRE(unbroken.wait() == 0);

  Lockstep killed(command);
  const auto has_checkpoint = [&] {
    return std::ranges::any_of(std::array{"1", "2", "3", "4", "5", "6"}, [&](const char* epoch) {
      return std::filesystem::exists(killed.path("run/checkpoints-of-trial-0/epoch-") + epoch);
    });
  };
  const Deadline deadline = deadline_in(Seconds(100));
  while (!has_checkpoint() && Clock::now() < deadline) std::this_thread::sleep_for(Seconds(0.002));
  kill(killed.id(), SIGKILL);
  REQUIRE_FALSE(killed.left_ranks_behind());

  Lockstep resumed(command + "--resume --out " + killed.path("run"));
  const int status = resumed.wait();
  INFO(resumed.log());
  REQUIRE(status == 0);
  CHECK_THAT(killed.result(arm, 2)["warnings"], ContainsSubstring("resumed"));
  CHECK((read_file(resumed.path("w.safetensors"), kGiB) == read_file(unbroken.path("w.safetensors"), kGiB)));
}

TEST_CASE("the default worker counts follow the GPUs, and workers share one only on request") {
  const FourGpus gpus;
  const std::string brief = " --bytes 4KiB --warmup 0 --steps 1 --repeats 1 --out run";
  Lockstep usual("exchange" + brief);
  CHECK(usual.wait() == 0);
  CHECK(read_csv(usual.path("run/results.csv")).size() == 4);
  CHECK(usual.result("nccl", 4)["status"] == "ok");

  Lockstep sharing("exchange --workers 4,5 --share-gpus" + brief);
  CHECK(sharing.wait() == 0);
  CHECK_THAT(sharing.result("ring", 4)["warnings"], !ContainsSubstring("shared-gpu"));
  CHECK_THAT(sharing.result("ring", 5)["warnings"], ContainsSubstring("shared-gpu"));
}

TEST_CASE("what the GPUs cannot do is refused before anything runs") {
  const FourGpus gpus;
  for (const auto& [words, cause] : std::map<std::string, std::string>{
           {"--workers 8", "8 workers need 8 GPUs, and this machine has 4"},
           {"nccl --workers 5 --share-gpus", "nccl cannot share GPUs"},
           {"nccl --engine onednn", "nccl needs its workers on GPUs"},
           {"--batch 512", "not enough GPU memory: 1 worker would need"},
           {"ps --workers 13 --batch 64 --share-gpus", "not enough GPU memory: 4 workers would need"},
           {"--precision fp16", "choose from: tf32, fp32, bf16"},
           {"--cuda-graphs maybe", "--cuda-graphs"},
           {"--engine onednn --share-gpus", "--share-gpus is for GPUs"},
       }) {
    Lockstep run("compare " + words);
    CHECK(run.wait() == 2);
    CHECK_THAT(run.log(), ContainsSubstring(cause));
  }
}

TEST_CASE("without a GPU the program starts, and says why nccl is unavailable") {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  Lockstep listing("backends");
  Lockstep run("compare nccl");
  unsetenv("CUDA_VISIBLE_DEVICES");
  CHECK(listing.wait() == 0);
  CHECK_THAT(listing.output(), ContainsSubstring("unavailable: no NVIDIA driver is installed") ||
                                   ContainsSubstring("unavailable: no GPU is visible"));
  CHECK(run.wait() == 2);
  CHECK_THAT(run.log(), ContainsSubstring("nccl cannot run: no "));
}

}  // namespace lockstep::test
