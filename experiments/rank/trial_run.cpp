#include "experiments/rank/trial_run.h"

#include <malloc.h>

#include "common/base/units.h"
#include "common/device/host_device.h"
#include "experiments/machine/machine.h"
#include "experiments/rank/catalogue.h"
#include "worker/engine/engines.h"

namespace lockstep {
namespace {

std::unique_ptr<TrialRun> make_run(const proto::Order& order, Member& member, const Arm& arm) {
  if (order.experiment().has_drill()) return make_drill_run(order, member, arm);
  if (is_exchange(order.experiment())) return make_exchange_run(order, member, arm);
  if (order.experiment().has_replay()) return make_replay_run(order, member, arm);
  return make_training_run(order, member, arm);
}

/// ZeroMQ allocates every frame that it receives. By default the allocator would hand that memory back to the kernel,
/// and each frame would pay for its page faults again. All arms get the same setting.
void keep_freed_frames() {
  mallopt(M_MMAP_THRESHOLD, 16 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 256 * kMiB);
  mallopt(M_TOP_PAD, 64 * kMiB);
}

/// NCCL and Open MPI make their own connections, and take the network only from the environment. The user's choice
/// stands, and the report warns if it is another.
void steer_libraries(const std::string& interface) {
  if (interface.empty()) return;
  setenv("NCCL_SOCKET_IFNAME", ("=" + interface).c_str(), 0);
  if (std::getenv("OMPI_MCA_btl_tcp_if_exclude") == nullptr)
    setenv("OMPI_MCA_btl_tcp_if_include", interface.c_str(), 0);
}

}  // namespace

std::unique_ptr<Device> open_device(const proto::Order& order, Rank rank) {
  if (std::cmp_greater_equal(rank, order.trial().workers()) || order.experiment().has_replay()) {
    return make_host_device();
  }
  return make_engine(order.experiment().compute().engine())
      ->open_device(order.has_placement() ? static_cast<int>(order.placement().local_rank()) : rank);
}

bool serve_trials(Member& member, Registry& registry) {
  keep_freed_frames();
  while (true) {
    release_memory();
    // Outside the try block, so that the director hears of a failure even if clearing up after it hangs.
    std::optional<proto::Order> order;
    std::optional<Arm> arm;
    std::unique_ptr<TrialRun> trial;
    try {
      order = member.next_order();
      if (!order) return true;
      if (order->has_errand() || order->trial().tuning()) {
        member.report(order->has_errand() ? run_errand(*order, member, registry) : time_plans(*order));
        continue;
      }
      steer_libraries(order->placement().interface());
      arm.emplace(resolve_arm(arm_named(order->experiment(), order->trial().arm()), registry));
      trial = make_run(*order, member, *arm);
      member.report(trial->run());
    } catch (const std::exception& error) {
      member.fail(error);
      // Clearing up may end this process, and then a launcher would kill the director before it has written.
      if (member.ticket().vigil) member.await_ending();
      return false;
    }
  }
}

}  // namespace lockstep
