#include "experiments/director/interruption.h"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <string>

namespace lockstep {
namespace {

constexpr std::array kSignals{SIGINT, SIGTERM, SIGHUP};

std::atomic<int> pending_signal = 0;  // signals belong to the process, so this cannot be anywhere else

void note(int signal) { pending_signal = signal; }

}  // namespace

Interruption::Interruption() {
  for (const int signal : kSignals) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (signal == SIGHUP && action.sa_handler == SIG_IGN) continue;  // under nohup
    action.sa_handler = note;
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

Interruption::~Interruption() {
  for (const int signal : kSignals) {
    if (std::signal(signal, SIG_DFL) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

void Interruption::check() {
  if (const int signal = pending_signal) throw Interrupted(std::string("interrupted by SIG") + sigabbrev_np(signal));
}

}  // namespace lockstep
