#pragma once

#include <set>

#include "experiments/imports/nccl_log.h"
#include "experiments/imports/throughput_csv.h"
#include "experiments/predict/calibration.h"

/// The three things that a prediction can be calibrated on. All throw an InputError if it is of no use.
namespace lockstep::predict {

/// `experiment` says what the table's first arm, model and cluster were. What is `known` of them is not fitted.
Evidence evidence_of(const std::vector<Throughput>& table, const proto::Experiment& experiment,
                     const std::set<Unknown>& known, Registry& registry);

/// Only the sizes near `bucket_bytes`, since no one latency and rate fit a real curve from end to end.
Evidence evidence_of(const NcclLog& log, std::uint32_t workers_per_host, double bucket_bytes, Registry& registry);

Evidence evidence_of(const proto::Results& run);

/// The compute of a run with a model: what it replayed, or the step that one worker took alone.
proto::Replay replay_of(const proto::Results& run);

/// The same step, in that time at that batch.
void retime(proto::Profile& profile, double step_s, std::uint32_t batch);

}  // namespace lockstep::predict
