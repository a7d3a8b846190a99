// The backend that TRIPWIRE_BACKEND names, unchanged, but for one rank that stops itself at a chosen moment. The soak
// script finds it stopped, reads from its journal where it is, and only then does its harm.
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <fstream>
#include <sstream>

#include "allreduce/backends.h"
#include "server/backend.h"

namespace lockstep {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// From TRIPWIRE, which is "RANK PHASE DELAY_NS STEP LAST_STEP JOURNAL". The rank stops that long after the phase has
/// begun, wherever its threads are then, or else at the end of the phase.
class Tripwire {
 public:
  explicit Tripwire(Rank rank) {
    Rank victim = -1;
    std::string journal;
    std::istringstream(variable("TRIPWIRE")) >> victim >> phase_ >> delay_ns_ >> step >> last_step >> journal;
    if (rank == victim) journal_.open(journal);
    begin("start-up");
  }
  Tripwire(const Tripwire&) = delete;
  Tripwire& operator=(const Tripwire&) = delete;
  ~Tripwire() { begin("over"); }

  /// Ends the phase before it.
  void begin(const std::string& phase) {
    if (!journal_.is_open()) return;
    if (timer_) {
      const itimerspec never{};
      itimerspec left{};
      timer_settime(*timer_, 0, &never, &left);
      if (left.it_value.tv_nsec > 0) kill(getpid(), SIGSTOP);
      timer_delete(*std::exchange(timer_, std::nullopt));
    }
    journal_ << getpid() << ' ' << phase << '\n' << std::flush;
    if (phase != phase_) return;
    sigevent stop{.sigev_signo = SIGSTOP, .sigev_notify = SIGEV_SIGNAL};
    const itimerspec delay{.it_value = {0, delay_ns_}};
    timer_create(CLOCK_MONOTONIC, &stop, &timer_.emplace());
    timer_settime(*timer_, 0, &delay, nullptr);
  }

  Step step = 0;
  Step last_step = 0;

 private:
  std::string phase_;
  long delay_ns_ = 0;
  std::ofstream journal_;
  std::optional<timer_t> timer_;
};

class Tripped final : public Exchange {
 public:
  Tripped(const Backend& backend, const ExchangeContext& context)
      : wire_(context.rank()), exchange_(backend.create(context)) {
    wire_.begin("between");
  }

  void submit(Step step, const Bucket& bucket, const Event& ready) override {
    if (step == wire_.step && bucket.index == 0) wire_.begin("mid-step");
    exchange_->submit(step, bucket, ready);
  }

  void finish(Step step, Deadline deadline) override {
    exchange_->finish(step, deadline);
    wire_.begin(step == wire_.last_step ? "shutdown" : "between");
  }

  void abort() noexcept override { exchange_->abort(); }

 private:
  Tripwire wire_;  // first, so that its phases take in the making and the destroying of the exchange
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace
}  // namespace lockstep

LOCKSTEP_PLUGIN(registry) {
  lockstep::Registry ours;
  ours.add(lockstep::parameter_server_backend());
  lockstep::add_allreduce_backends(ours);
  const lockstep::Backend inner = ours.find(lockstep::variable("TRIPWIRE_BACKEND"));
  lockstep::Backend tripped = inner;
  tripped.create = [inner](const auto& context) { return std::make_unique<lockstep::Tripped>(inner, context); };
  registry.add(tripped);
}
