#include "experiments/report/conditions.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <set>

#include <fmt/core.h>

#include "common/base/text.h"
#include "proto/results.pb.h"

namespace lockstep {
namespace {

std::string describe_work(const proto::Results& results) {
  const proto::Work& work = results.experiment().work();
  const proto::Compute& compute = results.experiment().compute();
  std::string origin = results.origin().empty() ? "origin unknown" : results.origin();
  origin[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(origin[0])));
  return fmt::format("{0}: {1} at {2}×{2}, {3}, {4}; {5} engine, {6}, {7} a worker.", origin, work.model(),
                     work.image_size(),
                     work.global_batch() > 0 ? fmt::format("global batch {} (strong scaling)", work.global_batch())
                                             : fmt::format("batch {} a worker (weak scaling)", work.batch()),
                     work.data() == "synthetic" ? "synthetic data" : "data from " + work.data(), compute.engine(),
                     compute.precision(), counted(compute.threads(), "thread"));
}

std::string describe_machine(const proto::Results& results) {
  std::set<std::string_view> hosts;
  for (const proto::TrialResult& result : results.trials()) {
    for (const proto::RankRecord& rank : result.ranks()) {
      if (!rank.host().empty()) hosts.insert(rank.host());
    }
  }
  const proto::Machine& machine = results.machine();
  std::string hardware = fmt::format("{}, {}", machine.processor(), counted(machine.cores(), "usable core"));
  std::map<std::string_view, int> gpus;
  for (const std::string& gpu : machine.gpus()) ++gpus[gpu];
  for (const auto& [gpu, count] : gpus) hardware += fmt::format(", {} × {}", count, gpu);
  if (hosts.size() > 1) return fmt::format("The ranks ran on {} hosts (the first: {}).", hosts.size(), hardware);
  return fmt::format("All ranks ran on one host ({}) and talked over loopback, not a network.", hardware);
}

/// An arm with dedicated servers uses more of the machine than its worker count says.
std::string describe_servers(const proto::Results& results) {
  std::map<std::string_view, std::set<std::uint32_t>> servers;
  for (const proto::TrialResult& result : results.trials()) {
    if (result.trial().dedicated_servers() > 0)
      servers[result.trial().arm()].insert(result.trial().dedicated_servers());
  }
  std::string text;
  for (const auto& [arm, counts] : servers) {
    text += fmt::format(" {} had {}{} besides its workers.", arm,
                        counts.size() > 1 ? fmt::format("{} to ", *counts.begin()) : "",
                        counted(*counts.rbegin(), "dedicated server"));
  }
  return text;
}

}  // namespace

std::string describe_conditions(const proto::Results& results) {
  const proto::Experiment& experiment = results.experiment();
  return printable(fmt::format("{} {}{} {} of {} after {}.", describe_work(results), describe_machine(results),
                               describe_servers(results), counted(experiment.repeats(), "repeat"),
                               counted(experiment.steps(), "timed step"),
                               experiment.warmup() == 0 ? "no warm-up" : counted(experiment.warmup(), "warm-up step")));
}

}  // namespace lockstep
