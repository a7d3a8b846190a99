#pragma once

#include <thread>

#include "experiments/cluster/job_layout.h"
#include "experiments/cluster/rendezvous.h"
#include "experiments/launcher/launcher.h"
#include "experiments/launcher/process.h"

namespace lockstep {

/// The ranks that someone else's launcher started, as the director on rank 0 sees them. They live on from trial to
/// trial, and cannot be started again, so the first trial that breaks down ends the job.
///
/// Rank 0's own part in the trials is done by a child process, so that the director outlives a backend that crashes or
/// must end its process, and can keep the results and say what happened.
class Crew {
 public:
  explicit Crew(Rendezvous terms) : terms_(std::move(terms)) {}

  /// Waits for all ranks, and has them look around. Throws an InputError if they do not fit together.
  void assemble(const TypedOptions& options);
  [[nodiscard]] const JobLayout& layout() const { return *layout_; }

  /// Everyone's report, by rank.
  std::vector<proto::Report> send_on(const proto::Errand& errand);
  /// The layout, with everyone's answers to the errand.
  JobLayout survey(const proto::Errand& errand);
  /// MPI starts on all ranks of its world at once, whether or not a trial has work for them.
  void start_mpi(const proto::Arm& arm);
  /// As a TrialRunner. Throws Interrupted once an earlier trial has broken down.
  Outcome run(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick);
  [[nodiscard]] const std::optional<std::string>& breakdown() const { return breakdown_; }

  /// Tells every rank what to exit with. A launcher may kill this process as soon as one has, so it comes last.
  void dismiss(int status, const std::string& reason);

 private:
  void admit(const TypedOptions& options);
  void attend();
  [[nodiscard]] Coordinator::Supervisor supervisor(Tick tick);
  /// For all ranks.
  [[nodiscard]] proto::Order general_order() const;
  std::vector<proto::Report> give(proto::Order order, TimePoint origin, const Tick& tick);

  Rendezvous terms_;
  std::unique_ptr<Coordinator> coordinator_;
  std::optional<Process> own_rank_;
  std::optional<JobLayout> layout_;
  std::optional<std::string> breakdown_;
  std::jthread attendant_;  ///< has the coordinator whenever no call does
};

}  // namespace lockstep
