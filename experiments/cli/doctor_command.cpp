#include <fmt/core.h>

#include "common/base/text.h"
#include "experiments/cli/commands.h"
#include "experiments/cli/interpret.h"
#include "experiments/cli/joint.h"
#include "experiments/cli/planning.h"
#include "experiments/director/conduct.h"
#include "experiments/director/interruption.h"
#include "experiments/director/job_preflight.h"
#include "experiments/director/judge.h"
#include "experiments/director/preflight.h"
#include "experiments/doctor/findings.h"
#include "experiments/emulation/emulator.h"
#include "experiments/rank/catalogue.h"
#include "experiments/report/text_table.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

void print_now(const std::string& text) {
  fmt::print("{}", text);
  std::fflush(stdout);
}

/// Tries each engine and backend in a tiny trial, which is checked like any other.
class Examination {
 public:
  Examination(const Options& options, Crew* crew) : options_(options), crew_(crew) {
    errand_.add_engines("cudnn");
    for (const std::string& engine : engine_names()) errand_.add_engines(engine);
    for (const Registry::Listing& listing : registry_.list()) {
      if (listing.name != "none") errand_.add_backends(listing.name);
    }
  }

  bool run() {
    const Interruption interruption;
    const JobLayout job = crew_ != nullptr
                              ? crew_->survey(errand_)
                              : JobLayout("", {survey_here(errand_, registry_)}, options_.path("--interface"));
    print_now(format_ranks(job) + "\n");
    if (job.hosts() > 1) print_now(format_links(job, measure_links(job)) + "\n");

    const int everyone = std::min<int>(job.size(), kMostWorkers);
    const int gpus = crew_ != nullptr ? std::min(job.ranks_with_own_gpus(), everyone) : job.survey(0).gpus_size();
    for (const std::string& engine : errand_.engines()) {
      Options training{.command = "train", .operands = {"none"}};
      training.given = {{"--engine", engine}, {"--model", "lenet5"}, {"--batch", "2"}};
      report("engine", engine, attempt(training, engine == "cudnn" ? gpus : everyone));
    }
    for (const std::string& backend : errand_.backends()) {
      Options exchange{.command = "exchange", .operands = {backend}};
      exchange.given = {{"--engine", backend == "nccl" ? "cudnn" : "reference"}, {"--bytes", "64KiB"}};
      const auto& obstacles = job.survey(0).obstacles();
      report("backend", backend,
             obstacles.contains(backend) ? "no: " + obstacles.at(backend)
                                         : attempt(exchange, backend == "nccl"  ? gpus
                                                             : crew_ != nullptr ? everyone
                                                                                : 2));
    }
    if (crew_ == nullptr) report("links", "emulated", attempt_emulation());

    const std::vector<std::string> advice = advice_on(job);
    if (!advice.empty()) print_now("\n");
    for (const std::string& line : advice) print_now(format_paragraph("- " + line, 2));
    return !any_failed_;
  }

 private:
  std::vector<proto::Link> measure_links(const JobLayout& job) {
    proto::Errand errand;
    for (const proto::Link& link : links_to_measure(job)) *errand.add_links() = link;
    std::vector<proto::Link> measured;
    for (const proto::Report& answer : crew_->send_on(errand)) {
      measured.insert(measured.end(), answer.links().begin(), answer.links().end());
    }
    return measured;
  }

  std::string attempt(Options tiny, int workers) try {
    if (crew_ != nullptr && crew_->breakdown()) return "not tried, since the job has broken down";
    const JobLayout* job = crew_ != nullptr ? &crew_->layout() : nullptr;
    workers = std::max(workers, 1);
    tiny.given.insert({{"--workers", std::to_string(workers)},
                       {"--threads", "1"},
                       {"--steps", "1"},
                       {"--warmup", "0"},
                       {"--repeats", "1"},
                       {"--timeout", options_.text("--timeout", "60s")}});
    if (job != nullptr && job->hosts() > 1) {  // so that uneven hosts are no obstacle
      tiny.given["--workers-per-host"] = std::to_string(std::min<int>(job->workers_per_host(), kMostWorkers));
    }
    proto::Results planned = plan_experiment(tiny, registry_, "", job);
    preflight(planned, registry_, job);
    if (crew_ != nullptr) prepare_crew(*crew_, planned, registry_);
    const Arm arm = resolve_arm(planned.experiment().arms(0), registry_);
    proto::TrialResult result;
    *result.mutable_trial() = planned.plan(0);
    const Tick tick = [](const proto::Position&) { Interruption::check(); };
    judge(result, runner_of(crew_)(planned.experiment(), result.trial(), arm, tick), arm, planned);
    if (result.status() != proto::TrialResult::OK) throw WrongResult(result.message());
    return "works, on " + counted(workers, "rank");
  } catch (const InputError& refusal) {
    return fmt::format("no: {}", refusal.what());
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error& failure) {
    any_failed_ = true;
    return fmt::format("FAILED: {}", failure.what());
  }

  static std::string attempt_emulation() try {
    require_emulation_works();
    return "works";
  } catch (const InputError& refusal) {
    return fmt::format("no: {}", refusal.what());
  }

  static void report(const std::string& kind, const std::string& name, const std::string& finding) {
    const std::string label = fmt::format("{:<8} {:<13} ", kind, name);
    print_now(label + format_paragraph(printable(finding), label.size()));
  }

  const Options& options_;
  Crew* crew_;
  Registry registry_ = standard_registry();
  proto::Errand errand_;
  bool any_failed_ = false;
};

}  // namespace

bool run_doctor(const Options& options) {
  return run_jointly(options, [&](Crew* crew) { return Examination(options, crew).run(); });
}

}  // namespace lockstep
