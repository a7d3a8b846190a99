// Plug-ins with one mistake each, chosen by the setting `mistake`.
#include <thread>

#include "allreduce/plugin.h"
#include "allreduce/schedules/schedules.h"

namespace lockstep {
namespace {

/// The ring, except that it does not wait for a bucket's event, or ignores an abort.
class Careless final : public Exchange {
 public:
  Careless(const ExchangeContext& context, std::unique_ptr<Exchange> inner)
      : hasty_(context.settings["mistake"] == "hasty"),
        never_recorded_(context.device.make_event()),
        inner_(std::move(inner)) {}

  void submit(Step step, const Bucket& bucket, const Event& ready) override {
    inner_->submit(step, bucket, hasty_ ? *never_recorded_ : ready);
  }

  void finish(Step step, Deadline deadline) override {
    try {
      inner_->finish(step, deadline);
    } catch (const PeerError&) {
      if (!hasty_) std::this_thread::sleep_for(Seconds(100));
      throw;
    }
  }

 private:
  bool hasty_;
  std::unique_ptr<Event> never_recorded_;
  std::unique_ptr<Exchange> inner_;
};

}  // namespace
}  // namespace lockstep

LOCKSTEP_PLUGIN(registry) {
  lockstep::Backend backend = lockstep::schedule_backend("broken", "", lockstep::ring);
  backend.settings.push_back(lockstep::Setting::choice("mistake", "hasty", {"hasty", "deaf", "doubled"}, ""));
  backend.create = [create = backend.create](const lockstep::ExchangeContext& context) {
    return std::make_unique<lockstep::Careless>(context, create(context));
  };
  backend.schedule = [](lockstep::Schedule& schedule, const lockstep::Cluster& cluster, const auto& settings) {
    lockstep::ring(schedule, cluster);
    if (settings["mistake"] == "doubled" && cluster.workers > 1) schedule.add(0, 1, 1);
  };
  registry.add(backend);
}
