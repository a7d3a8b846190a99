#include "experiments/director/crew.h"

#include <spdlog/spdlog.h>

#include "experiments/cluster/addresses.h"
#include "experiments/cluster/job_warnings.h"
#include "experiments/director/interruption.h"
#include "experiments/rank/catalogue.h"

namespace lockstep {
namespace {

/// Whether ranks' clocks are known too vaguely to say who waited for whom.
bool has_vague_clocks(const std::vector<proto::Report>& reports) {
  constexpr double kMostError = 0.1;  // of a step
  const auto& steps = reports.front().record().steps();
  double seconds = 0;
  for (const proto::StepRecord& step : steps) seconds += step.end_s() - step.start_s();
  return !steps.empty() && std::ranges::any_of(reports, [&](const proto::Report& report) {
    return report.record().clock_error_s() > kMostError * seconds / steps.size();
  });
}

void heed_signals(const proto::Position& /*slowest*/) { Interruption::check(); }

}  // namespace

void Crew::admit(const TypedOptions& options) {
  Reception reception(terms_);
  coordinator_ = reception.open(options);
  Endpoint endpoint = coordinator_->endpoint();
  spdlog::debug("listening on {}; the director is process {}", endpoint.text(), getpid());
  if (endpoint.address == kEveryAddress) endpoint.address = kLoopback;
  std::vector<std::string> command = rank_command(endpoint, terms_.launch.world_size, terms_.timeout);
  command.insert(command.end(), {"--rank", "0", "--lives-on"});
  own_rank_.emplace(command, rank_environment(reception.token()), SIGKILL);
  spdlog::debug("rank 0 is process {}", own_rank_->id());
  try {
    coordinator_->admit(terms_.timeout, supervisor([&](const proto::Position&) {
                          Interruption::check();
                          reception.answer_calls(*coordinator_);
                        }));
  } catch (const Absence& absence) {
    throw RunError(fmt::format("{}. {}", absence.what(), reception.advice()));
  } catch (const Misfit& misfit) {
    throw InputError(misfit.what());
  }
}

void Crew::assemble(const TypedOptions& options) {
  admit(options);
  layout_ = survey({});
  std::vector<std::string> hosts;
  for (Rank rank = 0; rank < layout_->size() && layout_->hosts() > 1; ++rank) {
    hosts.push_back(layout_->survey(rank).machine().host());
  }
  attendant_ = {};
  if (layout_->hosts() == 1) coordinator_->listen_only_on_loopback();
  coordinator_->place(layout_->placements(), hosts);
  attend();
}

void Crew::attend() {
  // If this process hangs between trials, as on a dead file server, the ranks must come to miss it.
  const Deadline deadline = deadline_in(std::max(patience(terms_.timeout), Seconds(600)));
  attendant_ = std::jthread([this, deadline](const std::stop_token& stop) { coordinator_->attend(stop, deadline); });
}

Coordinator::Supervisor Crew::supervisor(Tick tick) {
  // Its connections close a moment before its end can be seen.
  return {std::move(tick), [this](Rank rank) {
            return rank == 0 ? own_rank_->fate(deadline_in(Seconds(layout_ ? 0.1 : 0))) : std::nullopt;
          }};
}

proto::Order Crew::general_order() const {
  proto::Order order;
  order.mutable_experiment()->set_timeout_s(terms_.timeout.count());
  order.mutable_trial()->set_workers(terms_.launch.world_size);
  return order;
}

std::vector<proto::Report> Crew::give(proto::Order order, TimePoint origin, const Tick& tick) {
  if (breakdown_) throw Interrupted("the job cannot go on without that trial's ranks, and ends");
  attendant_ = {};
  try {
    std::vector<proto::Report> reports = coordinator_->run(std::move(order), origin, supervisor(tick));
    attend();
    return reports;
  } catch (const std::exception& error) {
    breakdown_ = error.what();
    attend();
    throw;
  }
}

std::vector<proto::Report> Crew::send_on(const proto::Errand& errand) {
  proto::Order order = general_order();
  *order.mutable_errand() = errand;
  return give(std::move(order), Clock::now(), heed_signals);
}

JobLayout Crew::survey(const proto::Errand& errand) {
  std::vector<proto::Survey> surveys;
  for (const proto::Report& report : send_on(errand)) {
    const auto rank = static_cast<Rank>(surveys.size());
    surveys.emplace_back(report.survey()).set_director_address(coordinator_->address_reached_by(rank));
  }
  if (terms_.launch.local_rank) surveys.front().set_local_rank(*terms_.launch.local_rank);
  return {terms_.launch.launcher, std::move(surveys), terms_.interface};
}

void Crew::start_mpi(const proto::Arm& arm) {
  proto::Order order = general_order();
  proto::Experiment& exchange = *order.mutable_experiment();
  exchange.set_command("exchange");
  exchange.mutable_compute()->set_engine("reference");
  exchange.set_steps(1);
  *exchange.add_arms() = arm;
  order.mutable_trial()->set_arm(arm.name());
  order.mutable_trial()->set_gradient_bytes(sizeof(float));
  give(std::move(order), Clock::now(), heed_signals);
}

Outcome Crew::run(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick) {
  Outcome outcome{.origin = Clock::now()};
  outcome.reports = give(order_for(experiment, trial), outcome.origin, tick);
  outcome.warnings = job_warnings(*layout_, experiment, trial,
                                  cluster_of(experiment, static_cast<int>(trial.workers())), arm.backend.name);
  if (has_vague_clocks(outcome.reports)) outcome.warnings.emplace_back("clock-uncertain");
  return outcome;
}

void Crew::dismiss(int status, const std::string& reason) {
  if (!coordinator_) return;
  attendant_ = {};
  if (status == 0) {
    coordinator_->dismiss();
  } else {
    coordinator_->abort(reason, status);
  }
  const Deadline soon = deadline_in(Seconds(2));
  coordinator_->see_off(soon);
  // MPI ends on all ranks at once, and mpirun calls it a failure if one does not see that through.
  if (own_rank_) own_rank_->fate(status == 0 ? deadline_in(terms_.timeout) : soon);
}

}  // namespace lockstep
