#pragma once

#include "experiments/report/summary.h"

#include "experiments/report/verdict.h"

/// What is particular to the report of `reproduce`.
namespace lockstep {

/// The experiments' rows side by side, each still with its own baseline, and the published figures.
Summary summarize_reproduction(const proto::Results& results);

/// How well the published bars are met, and what stops one server.
Statement state_agreement(const Summary& summary);

/// A table of each published bar against ours.
std::string format_errors(const Summary& summary);

}  // namespace lockstep
