#include "experiments/report/warnings.h"

#include <utility>

namespace lockstep {

std::string_view explain_warning(std::string_view warning) {
  constexpr std::pair<std::string_view, std::string_view> kExplanations[] = {
      {"oversubscribed",
       "the ranks had more threads than the machine has cores, so the figures show the shortage of "
       "cores, not how a cluster scales. Compare arms at one worker count, or lower --workers or --threads."},
      {"shared-gpu",
       "several workers took turns on one GPU, so the figures show that, not how GPUs scale. Lower --workers."},
      {"pinned",
       "the launcher bound a rank to no more cores than it has threads, so the exchange took turns with the compute. "
       "Unbind the ranks (mpirun --bind-to none, srun --cpu-bind=none), or give each more cores than --threads."},
      {"layout-differs",
       "the ranks were not on the hosts that the topologies, byte counts and bounds assume: workers in equal blocks, "
       "and each dedicated server alone. The times are as measured."},
      {"mixed-hardware",
       "the workers had different processors or GPUs, so the slowest set the pace. Use hosts of one kind."},
      {"other-network",
       "the library's own variables, or an RDMA device, may have given this arm another network than the others had. "
       "lockstep doctor says which."},
      {"clock-uncertain",
       "the hosts' clocks were matched only to within over 10% of a step, which blurs the waits, and the common start "
       "of an exchange. Use larger sizes."},
      {"bytes-modelled",
       "the backend's bytes cannot be counted, so they come from a schedule, and in a prediction so do its times. "
       "Quote them as an estimate."},
      {"no-limit",
       "nothing that this arm uses has a rate or a latency, so its exchange is predicted to cost nothing. Give "
       "--host-link."},
      {"bytes-unknown",
       "the plug-in neither uses lockstep's transports nor publishes a schedule, so the bytes on its busiest link are "
       "left empty. Its times are not affected."},
      {"estimated",
       "the replayed time is not that of this model at this batch, but was derived from another in proportion to the "
       "work. Real GPUs are less efficient at small batches. Record a profile with lockstep profile."},
      {"emulation-lagged",
       "this machine did not keep up with the emulated cluster, so the times are too long, and give no verdict. Stop "
       "other work, or raise --slowdown; with real compute, choose slower links."},
      {"emulation-coarse",
       "the messages were so small that packets and headers distort the times, and real links would add latency, which "
       "emulated ones lack. Use larger sizes, or lower --shrink."},
      {"replay-lagged",
       "this machine could not write the gradients as fast as the replayed device, so the times are too long, and give "
       "no verdict. Give a --link, so that the run can be scaled down."},
      {"unsteady",
       "the steps of a trial differed grossly or drifted. Raise --warmup, and stop other work on the machine."},
      {"input-bound",
       "the workers waited for their input for over 5% of a step, so the figures show the disk and the decoding, and "
       "hide the exchange. Leave cores free with a lower --threads (on GPUs, raise it), or compare backends on "
       "synthetic data."},
      {"older-version",
       "an older lockstep ran some of these trials, and a newer one resumed the experiment, so the times may also show "
       "what changed between the two. For a verdict, run it again from the start."},
      {"resumed",
       "the trial went on from a checkpoint. Its first steps after that had no warm-up, and are timed. The weights are "
       "not affected."},
      {"outlier",
       "one trial was far from the others. It is kept, and widens the interval. Stop other work on the machine, or "
       "raise --repeats."},
      {"steal", "the hypervisor took over 5% of the processor time during a trial. Run again on a quieter machine."},
      {"incomplete", "fewer trials ran than were planned, so intervals are wider or missing. Let the run finish."}};
  for (const auto& [name, explanation] : kExplanations) {
    if (name == warning) return explanation;
  }
  return {};
}

}  // namespace lockstep
