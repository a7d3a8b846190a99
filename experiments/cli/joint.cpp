#include "experiments/cli/joint.h"

#include <unistd.h>

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "experiments/cli/exit_status.h"
#include "experiments/director/crew.h"
#include "experiments/director/interruption.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/trial_run.h"

namespace lockstep {
namespace {

std::string token_from(const Variables& variables) {
  constexpr std::size_t kLongestToken = 256;
  std::string token(variables.contains(kTokenVariable) ? trim(variables.at(kTokenVariable)) : "");
  if (token.size() > kLongestToken)
    throw InputError(fmt::format("{} has over {} letters", kTokenVariable, kLongestToken));
  return token;
}

/// Those that every rank must have alike.
TypedOptions shared_options(const Options& options) {
  TypedOptions shared;
  for (const auto& [name, value] : options.given) shared[name] = printable(trim(value));
  for (const char* own : {"--rank", "--world-size", "--local-rank", "--coordinator", "--config", "--out", "--overwrite",
                          "--resume", "--save", "--verbose", "--quiet"}) {
    shared.erase(own);
  }
  shared["the command"] = options.command;
  if (!options.operands.empty()) shared["the list of arms"] = printable(join(options.operands, " "));
  return shared;
}

bool lead(const Options& options, const Rendezvous& terms, const std::function<bool(Crew*)>& command) {
  const Interruption interruption;
  Crew crew(terms);
  const Conclusion end = conclude([&] {
    spdlog::info("launched by {}: rank 0 of {}", terms.launch.launcher, terms.launch.world_size);
    crew.assemble(shared_options(options));
    const JobLayout& job = crew.layout();
    spdlog::info("{} on {}, over {} ({})", counted(job.size(), "rank"), counted(job.hosts(), "host"),
                 job.placements().front().interface(), job.placements().front().address());
    return command(&crew);
  });
  crew.dismiss(end.status,
               !end.error.empty() ? end.error : crew.breakdown().value_or("the job failed; rank 0 says why"));
  throw Exit{end.status};
}

[[noreturn]] void follow(const Options& options, const Rendezvous& terms) {
  const Launch& launch = terms.launch;
  // OpenMP has read its variables by now.
  if (const auto unset = unset_rank_variables(); !unset.empty()) run_again_with(options.command_line, unset);
  spdlog::debug("rank {} is process {}", launch.rank, getpid());
  const Interruption interruption;
  const Directions directions = find_director(terms, Interruption::check);
  serve_job({.coordinator = directions.coordinator,
             .token = directions.token,
             .rank = launch.rank,
             .world_size = launch.world_size,
             .timeout = terms.timeout,
             .options = shared_options(options),
             .local_rank = launch.local_rank},
            !launch.shares_log);
}

}  // namespace

bool run_jointly(const Options& options, const std::function<bool(Crew*)>& command) {
  const Variables variables = own_variables();
  const std::optional<Launch> launch = detect_launch(options.given, variables);
  if (!launch) {
    if (variables.contains("JOB_COMPLETION_INDEX")) {
      spdlog::warn("this pod runs on its own; for one experiment over the indexed job, give --world-size");
    }
    return command(nullptr);
  }
  raise_descriptor_limit();
  const Rendezvous terms{*launch, token_from(variables), options.path("--out"), options.path("--interface"),
                         parse_duration("--timeout", options.text("--timeout", "60s"))};
  if (launch->rank > 0) follow(options, terms);
  return lead(options, terms, command);
}

void refuse_launcher(const Options& options) {
  const std::optional<Launch> launch = detect_launch({}, own_variables());
  if (!launch || launch->world_size == 1) return;
  throw InputError(fmt::format("{} starts its own processes: run it without {}", options.command, launch->launcher));
}

void serve_job(Member::Ticket ticket, bool speaks) {
  const auto ended = [speaks, rank = ticket.rank](const Ending& end) {
    if (end.status != kSuccess && (speaks || (!end.from_director && rank > 0))) spdlog::error("{}", end.reason);
  };
  ticket.vigil = {Interruption::check, ended};
  Registry registry = standard_registry();
  std::optional<Member> member;
  try {
    member.emplace(ticket, [] { std::_Exit(kRunFailed); });
  } catch (const PeerError& error) {
    throw RunError(fmt::format("rank 0 did not let rank {} in: {}. If it still runs, is {} the same on both?",
                               ticket.rank, error.what(), kTokenVariable));
  }
  if (!serve_trials(*member, registry)) throw Exit{member->await_ending().status};
  alarm(static_cast<unsigned>(std::min(ticket.timeout.count(), 1e6)) + 1);  // MPI's end waits for all ranks, for ever
  throw Exit{kSuccess};
}

}  // namespace lockstep
