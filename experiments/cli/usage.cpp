#include "experiments/cli/usage.h"

#include <algorithm>
#include <set>

#include "common/base/text.h"
#include "worker/engine/engines.h"
#include "worker/model/models.h"
#include "worker/replay/published_gpus.h"

namespace lockstep {
namespace {

using OptionList = std::vector<OptionUsage>;

constexpr const char* kArmsHelp = "backends with settings, such as ring:transport=zmq; ratios are against the first";

OptionList operator+(OptionList first, const OptionList& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

OptionList model_options() {
  return {
      {"Work", "--model", "NAME", join(model_names(), ", ") + " [resnet50]"},
      {"Work", "--image-size", "N", "pixels a side [the model's own: 224, or 299 or 28]"},
      {"Work", "--classes", "N", "[as many as the data has; for synthetic data 1000]"},
      {"Work", "--batch", "N", "images a worker [32]"},
      {"Compute", "--engine", "NAME",
       "auto, cudnn, " + join(engine_names(), ", ") + " [auto: cudnn if there are GPUs]"},
      {"Compute", "--precision", "NAME", "fp32; on GPUs also tf32 or bf16 [fp32; on GPUs tf32]"},
      {"Compute", "--cuda-graphs", "on|off", "replay a GPU's launches from captured graphs [on]"},
      {"Compute", "--threads", "N", "a worker [the cores over the most workers]"},
  };
}

OptionList training_options() {
  return model_options() +
         OptionList{
             {"Work", "--global-batch", "N", "images over all workers, in place of --batch: strong scaling"},
             {"Work", "--data", "PATH",
              "image folders, binary CIFAR, IDX (such as Fashion-MNIST) or safetensors [synthetic]"},
             {"Work", "--augment", "KIND",
              "none, flip, or crop (and flip) [crop for image folders and CIFAR; else none]"},
             {"Optimizer", "--lr", "X", "learning rate [0.01]"},
             {"Optimizer", "--momentum", "X", "[0.9]"},
             {"Optimizer", "--weight-decay", "X", "[0.0001]"},
             {"Optimizer", "--nesterov", "", "Nesterov's momentum"},
             {"Optimizer", "--no-bn-decay", "", "no weight decay on batch norms' scales and biases"},
             {"Optimizer", "--weights", "FILE", "start from these (safetensors, torchvision's names)"},
             {"Optimizer", "--save", "FILE", "the first arm's final weights, at the most workers"},
         };
}

OptionList rate_options() {
  return {
      {"Rate", "--lr-scaling", "KIND", "none, or linear or sqrt in the global batch over the base batch [none]"},
      {"Rate", "--lr-base-batch", "N", "the global batch at which a scaled rate is --lr [256]"},
      {"Rate", "--lr-warmup", "EPOCHS", "over which the rate climbs from --lr to the scaled one [0]"},
      {"Rate", "--lr-decay", "KIND", "none, step or cosine [none]"},
      {"Rate", "--lr-decay-epochs", "LIST", "after which a step decay falls, such as 30,60,80"},
      {"Rate", "--lr-decay-factor", "X", "by which it falls [0.1]"},
  };
}

OptionList replay_options() {
  return {
      {"Replay", "--replay", "WHAT",
       "sleep through the compute of a GPU (" + join(published_gpu_names(), ", ") + "), a step time or a profile"},
      {"Replay", "--jitter", "PERCENT", "the standard deviation of each worker's step, seeded [0%]"},
      {"Replay", "--straggler", "RANK:DELAY", "one worker that is always late, as in 1:20ms or 1:10%"},
  };
}

OptionList scale_options() {
  return {
      {"Cluster", "--shrink", "K", "emulate with one byte in K [chosen for each trial]"},
      {"Cluster", "--slowdown", "D", "emulate D times slower [chosen for each trial]"},
  };
}

OptionList line_option() {
  return {{"Chart", "--line", "COLUMN",
           "comm_cost_ms, exposed_ms, exchange_ms, wait_ms, bound_ms, busiest_link_bytes or none [comm_cost_ms]"}};
}

OptionList run_options() {
  return {
      {"Trials", "--seed", "N", "for weights, data and the order of trials [0]"},
      {"Trials", "--timeout", "TIME", "how long a rank may be silent, or keep the others waiting [60s]"},
      {"Trials", "--out", "DIR", "[results/COMMAND-DATE-TIME]"},
      {"Trials", "--overwrite", "", "replace the results in that folder"},
      {"Logs", "--verbose", "", "more on standard error"},
      {"Logs", "--quiet", "", "only warnings and errors there"},
  };
}

/// mpirun, srun and torchrun need none of these.
OptionList job_options() {
  return {
      {"Job", "--interface", "LIST",
       "the network between hosts, as in ib,eth0 or ^docker [the one that reaches rank 0]"},
      {"Job", "--rank", "N", "of this process, if no launcher says"},
      {"Job", "--world-size", "N", "processes in the job, with --rank or in a Kubernetes indexed job"},
      {"Job", "--coordinator", "HOST:PORT", "where rank 0 listens [as the launcher says, or found through --out]"},
      {"Job", "--local-rank", "N", "picks this process's GPU [as the launcher says, or its place on its machine]"},
  };
}

OptionList trial_options(const OptionList& own) {
  return own +
         OptionList{
             {"Trials", "--config", "FILE", "these options and the arms, in TOML; the command line overrides it"},
             {"Trials", "--resume", "", "go on with the run in --out; give its other options again"},
             {"Trials", "--trace", "", "also write trace.json, for Perfetto"},
             {"Cluster", "--link", "RATE", "emulate this link between each host and the switch, such as 10Gbit/s"},
             {"Cluster", "--workers-per-host", "N", "[1 with --link; otherwise all on one]"},
             {"Cluster", "--host-link", "RATE", "emulate this link between each worker and its host [no limit]"},
             {"Cluster", "--cluster", "NAME|FILE", "those three, from p2.8xlarge, p2.16xlarge or a TOML file"},
             {"Cluster", "--no-emulate", "", "the links are real: use their rates only for the bounds"},
             {"Cluster", "--share-gpus", "", "allow more workers than GPUs; their rows are marked"},
             {"Every arm", "--bucket", "SIZE", "gradient released at a time [25MiB]"},
             {"Every arm", "--overlap", "on|off", "exchange while backward still runs [on]"},
             {"Every arm", "--wire", "TYPE", "fp32, fp16 or bf16 [fp32]"},
         } +
         run_options();
}

OptionList comparison_options() {
  return training_options() + replay_options() +
         trial_options({
             {"Trials", "--workers", "LIST", "worker counts [1, 2, 4 ... as the machine allows]"},
             {"Trials", "--steps", "N", "timed steps in a trial [5; on GPUs 100]"},
             {"Trials", "--warmup", "N", "untimed steps before them [1; on GPUs 20]"},
             {"Trials", "--repeats", "N", "trials of each arm at each count [3]"},
         }) +
         scale_options() + line_option();
}

/// It takes all of compare's options, so that one experiment file serves both, but shows only those that matter.
OptionList prediction_options() {
  OptionList options = OptionList{
      {"Compute", "--replay", "WHAT",
       "a GPU (" + join(published_gpu_names(), ", ") +
           "), a step time or a profile; a list draws a map [this machine]"},
      {"Compute", "--speedup", "X", "compute that many times as fast; a list draws a map [1]"},
      {"Compute", "--jitter", "PERCENT", "the standard deviation of each worker's step [0%]"},
      {"Compute", "--straggler", "RANK:DELAY", "one worker that is always late, as in 1:20ms or 1:10%"},
      {"Cluster", "--link", "RATE", "between each host and the switch, such as 10Gbit/s; a list draws a map"},
      {"Cluster", "--workers-per-host", "N", "[1 with --link; otherwise all on one]"},
      {"Cluster", "--host-link", "RATE", "between each worker and its host [no limit]"},
      {"Cluster", "--latency", "TIME", "of a message between hosts, such as 20us [0]"},
      {"Cluster", "--host-latency", "TIME", "of a message inside a host [0]"},
      {"Cluster", "--copy-rate", "RATE", "at which a host's ranks together send and receive [no limit]"},
      {"Cluster", "--sum-rate", "RATE", "at which they add what they receive, such as 10GB/s [no limit]"},
      {"Cluster", "--cluster", "NAME|FILE", "those, from p2.8xlarge, p2.16xlarge or a TOML file"},
      {"Question", "--workers", "LIST", "worker counts, up to 4096 [1, 2, 4 ... 64 or more]"},
      {"Question", "--calibrate", "DIR|FILE", "fit to results, an nccl-tests log or a CSV of workers,images_per_s"},
      {"Question", "--target-efficiency", "X", "find the least bandwidth that reaches it, such as 0.9"},
  };
  const std::set<std::string> shown{"--model",   "--image-size", "--classes", "--batch", "--global-batch", "--bucket",
                                    "--overlap", "--wire",       "--config",  "--out",   "--overwrite",    "--line"};
  for (OptionUsage option : comparison_options()) {
    if (std::ranges::count(options, option.name, &OptionUsage::name) > 0) continue;
    if (!shown.contains(option.name)) option.group = "";
    options.push_back(std::move(option));
  }
  return options;
}

}  // namespace

std::vector<CommandUsage> command_usages() {
  return {
      {"compare", "Which backend trains faster here, by how much, and how sure is that?", "ARM", kArmsHelp,
       comparison_options() + job_options(),
       "Examples:\n"
       "  lockstep compare ps ring --workers 1,2 --batch 4\n"
       "  lockstep compare ps ps:transport=tcp ring:transport=zmq ring   # topology, or transport?\n"
       "  lockstep compare ps ring --replay v100 --link 25Gbit/s         # a cluster, emulated\n"
       "  lockstep compare ring ring --repeats 5                         # how noisy is this machine?"},
      {"exchange", "How long does the exchange alone take?", "ARM", kArmsHelp,
       trial_options({
           {"Work", "--bytes", "SIZES", "a list, or a range that doubles: 1KiB..256MiB [102228128, as ResNet-50]"},
           {"Work", "--engine", "NAME", "whose device holds the gradient [auto]"},
           {"Trials", "--workers", "LIST", "worker counts [2, 4 ... as the machine allows]"},
           {"Trials", "--steps", "N", "timed exchanges in a trial [10; on GPUs 100]"},
           {"Trials", "--warmup", "N", "untimed ones before them [2; on GPUs 20]"},
           {"Trials", "--repeats", "N", "trials of each arm at each count and size [3]"},
       }) + scale_options() +
           job_options(),
       "Examples:\n"
       "  lockstep exchange ps ring shm --workers 2,4,8\n"
       "  lockstep exchange ring halving tree --workers 4 --bytes 1KiB..256MiB"},
      {"train", "Does it still learn, and how soon does it reach an accuracy?", "ARM", kArmsHelp,
       training_options() + rate_options() +
           trial_options({
               {"Trials", "--workers", "LIST", "worker counts [2]"},
               {"Trials", "--epochs", "N", "passes over the data, each followed by an evaluation"},
               {"Trials", "--steps", "N", "updates in all, in place of --epochs"},
               {"Trials", "--target-accuracy", "X", "report the time to this top-1 accuracy, such as 0.9 or 90%"},
               {"Trials", "--warmup", "N", "first steps left out of the throughput [1; on GPUs 20; never all]"},
               {"Trials", "--repeats", "N", "trials of each arm at each count [1]"},
           }) +
           job_options() + line_option(),
       "Example:\n"
       "  lockstep train ps ring --model lenet5 --data /usr/share/datasets/fashion-mnist --epochs 5 \\\n"
       "      --workers 1,4 --lr-scaling linear --lr-base-batch 32 --lr-warmup 1 --target-accuracy 88%"},
      {"predict", "What would happen on a cluster that I do not have?", "ARM", kArmsHelp, prediction_options(),
       "Examples:\n"
       "  lockstep predict ps ring --replay v100 --link 25Gbit/s --workers 1,4,16,64,256,1024\n"
       "  lockstep predict nccl --replay a100 --workers-per-host 8 --link 100Gbit/s --target-efficiency 0.9\n"
       "  lockstep predict ps ring --replay k80,v100,h100 --link 10Gbit/s,100Gbit/s   # a map\n"
       "  lockstep predict --calibrate results/run --workers 4,8,16                   # extends its chart"},
      {"reproduce", "Does the published chart hold?", "CHART", "singa or mxnet",
       OptionList{
           {"Trials", "--predict", "", "simulate, as mxnet always does and singa where emulation is forbidden"},
           {"Trials", "--quick", "", "one repeat up to 32 workers, and no fair race"},
           {"Trials", "--workers", "LIST", "worker counts [1, 2, 4 ... 128]"},
           {"Trials", "--steps", "N", "timed steps in a trial [1]"},
           {"Trials", "--repeats", "N", "trials of each arm at each count [2]"},
       } + scale_options() +
           run_options() + line_option(),
       "Example:\n"
       "  lockstep reproduce singa --quick"},
      {"profile", "Records when each gradient becomes ready, or reads that from a PyTorch trace", "TRACE",
       "from torch.profiler, plain or gzipped; it takes --batch, --model and --classes where it does not show them",
       model_options() +
           OptionList{
               {"Recording", "--steps", "N", "steps, whose medians are kept [5; on GPUs 100]"},
               {"Recording", "--warmup", "N", "steps before them [1; on GPUs 20]"},
               {"Recording", "--whole-step", "", "with a trace: count the optimizer and other work between steps too"},
               {"Recording", "--out", "FILE", "required"},
               {"Recording", "--overwrite", "", "replace that file"},
           },
       "Examples:\n"
       "  lockstep profile my_run.pt.trace.json.gz --out mine.json\n"
       "  lockstep profile --model resnet18 --batch 8 --out resnet18.json\n"
       "  lockstep compare ps ring --replay resnet18.json --link 1Gbit/s"},
      {"report", "Redraws stored results; given two folders, shows what changed", "DIR",
       "a results folder, or an old and a new one",
       line_option() + OptionList{{"Difference", "--fail-slower", "PERCENT",
                                   "exit with 1 if a row lost more of its speed, or cannot be judged"}},
       "Examples:\n"
       "  lockstep report run --line exposed_ms\n"
       "  lockstep report before after --fail-slower 5%"},
      {"backends",
       "Lists the backends and their settings; starts a plug-in; checks one",
       "ACTION",
       "new NAME, or check ARM",
       {},
       "Examples:\n"
       "  lockstep backends new mine && cmake -S mine -B mine/build && cmake --build mine/build\n"
       "  lockstep backends check mine/build/libmine.so"},
      {"doctor", "Is this machine or cluster ready, and if not, what should I change?", "", "",
       job_options() +
           OptionList{
               {"Job", "--out", "DIR", "a folder that all hosts share, for the ranks to meet in; nothing stays there"},
               {"Job", "--timeout", "TIME", "how long a rank may be silent, or keep the others waiting [60s]"},
               {"Logs", "--verbose", "", "more on standard error"},
               {"Logs", "--quiet", "", "only warnings and errors there"},
           },
       "Examples:\n"
       "  lockstep doctor\n"
       "  mpirun -np 16 lockstep doctor --interface ib"},
      {.name = "rank",
       .summary = "One process of a job, as the launcher starts it",
       .options = {{"Job", "--rank", "N", ""},
                   {"Job", "--world-size", "N", ""},
                   {"Job", "--coordinator", "ADDRESS:PORT", ""},
                   {"Job", "--timeout", "TIME", ""},
                   {"Job", "--network", "DESCRIPTOR", ""},
                   {"Job", "--address", "ADDRESS", ""},
                   {"Job", "--lives-on", "", ""}},
       .hidden = true},
  };
}

std::string_view version() { return LOCKSTEP_VERSION; }

}  // namespace lockstep
