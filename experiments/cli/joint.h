#pragma once

#include <functional>

#include "experiments/cli/options.h"
#include "experiments/job/member.h"

namespace lockstep {

class Crew;

/// Runs `command` once, however many processes a launcher has started with this command line: on rank 0, with the
/// others as its crew, and then all exit with the same status. Without a launcher the crew is null.
bool run_jointly(const Options& options, const std::function<bool(Crew*)>& command);

/// Throws an InputError under a launcher, for a command that would only run once on every rank.
void refuse_launcher(const Options& options);

/// Serves trials as a rank that lives on, and then throws the job's Exit. If the rank `speaks`, it logs why a job
/// failed; it always does if the director cannot.
[[noreturn]] void serve_job(Member::Ticket ticket, bool speaks);

}  // namespace lockstep
