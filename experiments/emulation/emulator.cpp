#include "experiments/emulation/emulator.h"

#include <cmath>

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "common/base/units.h"
#include "experiments/emulation/lag.h"
#include "experiments/rank/catalogue.h"
#include "worker/replay/profile.h"

namespace lockstep {
namespace {

constexpr int kMostAttempts = 3;

/// Every setting that is a size shrinks, a plug-in's too.
void shrink_sizes(proto::Arm& stored, const Arm& arm, double shrink) {
  constexpr double kLeastBytes = 64;
  for (const auto& settings : {arm.backend.settings, universal_settings()}) {
    for (const Setting& setting : settings) {
      if (setting.values != "SIZE") continue;
      const auto bytes = static_cast<double>(arm.settings.bytes(setting.name));
      const double floats = std::floor(std::max(bytes / shrink, std::min(bytes, kLeastBytes)) / sizeof(float));
      if (shrink > 1) (*stored.mutable_settings())[setting.name] = fmt::format("{:.0f}", floats * sizeof(float));
    }
  }
}

proto::Experiment model_of(proto::Experiment experiment, const proto::Trial& shrunk, const Arm& arm,
                           const Demand& demand, const Scale& scale) {
  shrink_sizes(*std::ranges::find(*experiment.mutable_arms(), shrunk.arm(), &proto::Arm::name), arm, scale.shrink);
  experiment.set_timeout_s(experiment.timeout_s() + 4 * demand.step().count() * scale.slowdown);  // slow is not stalled
  if (!experiment.has_replay()) return experiment;
  proto::Replay& replay = *experiment.mutable_replay();
  *replay.mutable_profile() = rescaled(replay.profile(), shrunk.gradient_bytes() / sizeof(float), scale.slowdown);
  const double skipped_ms = replay.profile().gradients().rbegin()->ready_ms() * (demand.idle / demand.compute);
  for (proto::Profile::Gradient& gradient : *replay.mutable_profile()->mutable_gradients()) {
    gradient.set_ready_ms(std::max(0.0, gradient.ready_ms() - skipped_ms));
  }
  replay.mutable_straggler()->set_extra_s(replay.straggler().extra_s() * scale.slowdown);
  return experiment;
}

void restore_full_scale(std::vector<proto::Report>& reports, const Scale& scale, Seconds skipped) {
  const double begun_s = reports.front().record().steps(0).start_s();  // set-up ran in real time
  for (proto::Report& report : reports) {
    double skipped_s = 0;
    const auto restored = [&](double seconds) { return begun_s + (seconds - begun_s) / scale.slowdown + skipped_s; };
    for (proto::StepRecord& step : *report.mutable_record()->mutable_steps()) {
      step.set_start_s(restored(step.start_s()));
      step.set_input_end_s(restored(step.input_end_s()));
      skipped_s += skipped.count();
      step.set_backward_end_s(restored(step.backward_end_s()));
      step.set_end_s(restored(step.end_s()));
      step.set_exchange_s(step.exchange_s() / scale.slowdown);
    }
    for (proto::Span& span : *report.mutable_record()->mutable_spans()) {
      skipped_s = skipped.count() * (span.step() + 1);  // nothing is exchanged in what is skipped
      span.set_start_s(restored(span.start_s()));
      span.set_end_s(restored(span.end_s()));
      span.set_bytes(std::llround(static_cast<double>(span.bytes()) * scale.shrink));
    }
    for (auto& sent : *report.mutable_record()->mutable_bytes_sent_to()) {
      sent.second = std::llround(static_cast<double>(sent.second) * scale.shrink);
    }
  }
}

/// No exchange can send less than one gradient a step, even in 16 bits, unless it has found another way.
void require_links_used(const proto::Experiment& experiment, const proto::Trial& trial,
                        const Network::Counters& counters) {
  const std::uint64_t steps = experiment.warmup() + experiment.steps() - trial.epochs_done() * trial.steps_per_epoch();
  if (counters.bytes >= trial.gradient_bytes() / 2 * steps) return;
  throw RunError("its traffic went round the emulated links, which bind only IP sockets");
}

struct Attempt {
  Outcome outcome;
  Lag lag;
};

Attempt attempt(const proto::Experiment& experiment, proto::Trial trial, const Arm& arm, const Tick& tick,
                const Demand& demand, Scale scale, unsigned cores) {
  if (scale.shrink > 1 && trial.gradient_bytes() > 0) {
    const double floats = std::max(1.0, std::round(demand.gradient_bytes / sizeof(float) / scale.shrink));
    trial.set_gradient_bytes(static_cast<std::uint64_t>(floats) * sizeof(float));
    scale.shrink = demand.gradient_bytes / static_cast<double>(trial.gradient_bytes());
  }
  const Shaping shaping = shaping_of(experiment.links(), demand, scale);
  const Seconds duration = (demand.step() - demand.idle) * scale.slowdown * (experiment.warmup() + experiment.steps());
  if (duration > Seconds(60)) {
    spdlog::info("{} at {} sends {:.0f} messages a step, and will take about {} here; larger buckets make fewer",
                 printable(trial.arm()), counted(trial.workers(), "worker"), demand.all.messages,
                 format_duration(duration));
  }
  spdlog::debug("scale: 1/{:.4g} of the bytes, {:.3g} times slower, packets of {} B", scale.shrink, scale.slowdown,
                shaping.packet_bytes);
  const Network network(cluster_of(experiment, static_cast<int>(trial.workers())), demand.ranks, shaping);
  Stalls stalls(std::max(Seconds(1e-3), shaping.burst / 2));
  Outcome outcome = launch_trial(model_of(experiment, trial, arm, demand, scale), trial, arm, tick, network.places());
  stalls.stop();

  Lag lag;
  if (demand.all.bytes > 0) require_links_used(experiment, trial, network.counters());
  if (demand.step() > Seconds(0))
    lag = measure_lag(experiment, outcome, demand.idle * scale.slowdown, stalls, network.counters(), cores);
  spdlog::debug("load {:.2f}, lost {:.2f}% of a step", lag.load, 100 * lag.lost_fraction);
  restore_full_scale(outcome.reports, scale, demand.idle);
  proto::Emulation& record = outcome.emulation.emplace();
  record.set_shrink(scale.shrink);
  record.set_slowdown(scale.slowdown);
  record.set_load(lag.load);
  record.set_lost_fraction(lag.lost_fraction);
  return {std::move(outcome), lag};
}

}  // namespace

Outcome Emulator::operator()(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm,
                             const Tick& tick) {
  const Demand demand = demand_of(experiment, trial, arm);
  Scale scale = choose_scale(experiment, demand, cores_);
  double& learnt = learnt_slowdowns_[{trial.arm(), trial.workers(), trial.gradient_bytes()}];
  scale.slowdown = std::max(scale.slowdown, learnt);
  const bool may_slow_down = is_scalable(experiment) && experiment.links().slowdown() == 0;
  std::vector<std::string> discarded;
  while (true) {
    auto [outcome, lag] = attempt(experiment, trial, arm, tick, demand, scale, cores_);
    // A second chance must not hide a backend that goes wrong under load.
    const bool wrong = std::ranges::any_of(
        outcome.reports, [](const proto::Report& report) { return report.record().wrong_elements() > 0; });
    if (!lag.complaint || wrong || !may_slow_down || std::ssize(discarded) + 1 == kMostAttempts) {
      outcome.emulation->mutable_discarded()->Add(discarded.begin(), discarded.end());
      if (lag.complaint) outcome.warnings.emplace_back("emulation-lagged");
      if (!is_fine_grained(demand, scale.shrink)) outcome.warnings.emplace_back("emulation-coarse");
      return std::move(outcome);
    }
    spdlog::info("{} at {}: {}; running it again more slowly", printable(trial.arm()),
                 counted(trial.workers(), "worker"), *lag.complaint);
    discarded.push_back(*lag.complaint);
    scale.slowdown *= lag.overloaded ? 2 * lag.load : 2;
    if (lag.overloaded) learnt = scale.slowdown;
  }
}

void require_emulable(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, unsigned cores) {
  const std::string who = fmt::format("arm {} at {}", in_quotes(arm.name), counted(trial.workers(), "worker"));
  if (!arm.backend.uses_sockets || arm.backend.needs_gpus || arm.backend.launcher) {
    throw InputError(
        fmt::format("arm {} cannot run over emulated links, which bind only the IP sockets of ranks that "
                    "lockstep starts; on a real cluster, give --no-emulate",
                    in_quotes(arm.name)));
  }
  if (trial.dedicated_servers() > 0 && experiment.links().link_rate() == 0) {
    throw InputError(who + " has servers on hosts of their own; give the --link to them");
  }
  const Demand demand = demand_of(experiment, trial, arm);
  if (demand.all.bytes == 0) return;
  if (is_exchange(experiment) && demand.on_links == Seconds(0)) {
    throw InputError(who + " stays within one host, where no link has a rate; give --host-link");
  }
  if (is_scalable(experiment) || demand.on_links == Seconds(0)) return;
  if (const double excess = least_slowdown(demand, 1, cores); excess > 1) {
    throw InputError(
        fmt::format("{}: real compute cannot be scaled down, and these links are about {:.2g} times as fast "
                    "as this machine can carry; choose slower ones, or give --replay",
                    who, excess));
  }
}

void require_emulation_works() try {
  const Network trial({.workers = 2}, 2, {.link_rate = 1e6, .host_link_rate = 1e6});
} catch (const RunError& error) {
  throw InputError(fmt::format("{}. Or use lockstep predict, which needs none", error.what()));
}

}  // namespace lockstep
