#pragma once

#include "experiments/director/crew.h"

/// What must hold under someone else's launcher. Each throws an InputError that says what to change.
namespace lockstep {

/// The job has enough ranks for the trial, on hosts that the arm can span, and the launcher that it needs.
void require_fits_job(const JobLayout& job, const proto::Experiment& experiment, const proto::Trial& trial,
                      const Arm& arm);

/// Every rank can use what its trials need: engine, backend, data and weights. Then it starts MPI if an arm needs it,
/// and records the job in `planned`.
void prepare_crew(Crew& crew, proto::Results& planned, Registry& registry);

/// Whether every rank sees this folder of rank 0's.
bool is_shared(Crew& crew, const std::string& folder);

/// Trials of the two can be compared: they have as many ranks, each with the same hardware.
void require_same_job(const proto::Job& before, const proto::Job& now);

}  // namespace lockstep
