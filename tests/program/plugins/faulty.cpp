// One of our backends, with a fault at a chosen rank and step.
#include <csignal>
#include <thread>

#include "allreduce/backends.h"
#include "common/base/error.h"
#include "common/base/text.h"
#include "common/exchange/arm.h"
#include "server/backend.h"

namespace lockstep {
namespace {

struct Inner {
  explicit Inner(const Settings& settings) : arm(parse(settings["inner"])) {}

  Arm parse(const std::string& text) {
    registry.add(parameter_server_backend());
    add_allreduce_backends(registry);
    return parse_arm(text, registry);
  }

  Registry registry;
  Arm arm;
};

void sleep_for(double seconds) { std::this_thread::sleep_for(Seconds(seconds)); }

class Faulty final : public Exchange {
 public:
  explicit Faulty(const ExchangeContext& context)
      : context_(context),
        inner_(context.settings),
        fault_(context.settings["fault"]),
        here_(context.settings["rank"] == "all" || context.settings["rank"] == std::to_string(context.rank())),
        step_(std::stoi(context.settings["step"])),
        exchange_(inner_.arm.backend.create({context.group, context.cluster, inner_.arm.settings, context.device,
                                             context.arenas, context.buckets, context.rule, context.meter,
                                             context.timeout})) {}

  void submit(Step step, const Bucket& bucket, const Event& ready) override {
    if (bucket.index == 0) {
      if (due("kill", step)) std::raise(SIGKILL);
      if (due("stop", step)) std::raise(SIGSTOP);
      if (due("throw", step)) throw RunError("the cable is chewed");
      if (due("sleep", step)) sleep_for(std::stod(context_.settings["seconds"]));
      if (due("hang", step)) sleep_for(200);
    }
    if (due("drop", step) && bucket.index == 1) std::ranges::fill(bucket.range.of(context_.arenas.gradients), 0);
    exchange_->submit(step, bucket, ready);
  }

  void finish(Step step, Deadline deadline) override {
    if (due("doze", step)) std::raise(SIGSTOP);
    exchange_->finish(step, deadline);
    if (due("drift", step)) context_.arenas.weights[context_.arenas.weights.size() / 2] += 1e-3F;
  }

  void abort() noexcept override {
    if (fault_ == "hang") sleep_for(200);
    exchange_->abort();
  }

 private:
  [[nodiscard]] bool due(const char* fault, Step step) const { return here_ && step == step_ && fault_ == fault; }

  const ExchangeContext& context_;
  Inner inner_;
  std::string fault_;
  bool here_;
  Step step_;
  std::unique_ptr<Exchange> exchange_;
};

}  // namespace
}  // namespace lockstep

LOCKSTEP_PLUGIN(registry) {
  registry.add({
      .name = "faulty",
      .settings = {{"inner", "ring"}, {"fault", "none"}, {"rank", "1"}, {"step", "0"}, {"seconds", "1"}},
      .create = [](const auto& context) { return std::make_unique<lockstep::Faulty>(context); },
      .dedicated_ranks =
          [](const auto& settings, const auto& cluster) {
            const lockstep::Inner inner(settings);
            return inner.arm.backend.ranks(inner.arm.settings, cluster) - cluster.workers;
          },
  });
}
