#pragma once

#include <map>
#include <tuple>

#include "experiments/launcher/launcher.h"

namespace lockstep {

/// A TrialRunner whose trials run over emulated links. It scales a trial down, launches it, and converts what comes
/// back, so neither the ranks nor the director know of any scale. If the machine did not keep up, it runs the trial
/// again more slowly, and in the end marks it `emulation-lagged`.
class Emulator {
 public:
  explicit Emulator(unsigned cores) : cores_(cores) {}

  Outcome operator()(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, const Tick& tick);

 private:
  unsigned cores_;
  /// What overloaded trials turned out to need, by arm, workers and size, so that their repeats start there.
  std::map<std::tuple<std::string, std::uint32_t, std::uint64_t>, double> learnt_slowdowns_;
};

/// Throws an InputError if emulated links would not bind this trial, or these cores could not carry them.
void require_emulable(const proto::Experiment& experiment, const proto::Trial& trial, const Arm& arm, unsigned cores);

/// Builds a small cluster, and throws an InputError that says what to change if it cannot.
void require_emulation_works();

}  // namespace lockstep
