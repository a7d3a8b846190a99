#include "experiments/job/control.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/participant.h"
#include "experiments/rank/sampler.h"
#include "experiments/rank/trial_run.h"
#include "worker/engine/engines.h"
#include "worker/loop/training_loop.h"
#include "worker/weights/state.h"

namespace lockstep {
namespace {

class TrainingRun final : public TrialRun {
 public:
  TrainingRun(const proto::Order& order, Member& member, const Arm& arm)
      : experiment_(order.experiment()),
        trial_(order.trial()),
        member_(member),
        graph_(graph_of(experiment_.work())),
        engine_(make_engine(experiment_.compute().engine())),
        device_(open_device(order, member.rank())),
        participant_(order, member, arm, *device_, plan_buckets(graph_, arm.settings.bytes("bucket")), load_model()) {}

  ~TrainingRun() override { participant_.leave(); }

  proto::Report run() override {
    participant_.connect();
    proto::Report report;
    if (participant_.context().is_worker()) {
      train(report);
    } else {
      participant_.serve();
    }
    participant_.end_steps();
    participant_.describe(report);
    if (member_.rank() == 0 && !trial_.save().empty()) save();
    return report;
  }

 private:
  [[nodiscard]] Step total_steps() const { return experiment_.warmup() + experiment_.steps(); }

  Arenas load_model() {
    const std::string& path = experiment_.work().weights();
    const ModelState state = path.empty() ? initial_state(graph_, experiment_.seed()) : load_state(graph_, path);
    batches_tracked_ = state.batches_tracked;
    Arenas arenas{device_->allocate<float>(state.weights.size()), device_->allocate<float>(state.weights.size())};
    statistics_ = device_->allocate<float>(state.statistics.size());
    const auto stream = device_->make_stream();
    stream->copy(arenas.weights.data(), state.weights.data(), arenas.weights.size_bytes());
    stream->copy(statistics_.data(), state.statistics.data(), statistics_.size_bytes());
    stream->synchronize(deadline_in(Seconds(experiment_.timeout_s())));
    return arenas;
  }

  void prepare_worker() {
    const ExchangeContext& context = participant_.context();
    const auto batch = static_cast<int>(trial_.batch());
    program_ = engine_->bind({.graph = graph_,
                              .device = *device_,
                              .batch = batch,
                              .threads = static_cast<int>(experiment_.compute().threads()),
                              .precision = experiment_.compute().precision(),
                              .weights = context.arenas.weights.span(),
                              .gradients = context.arenas.gradients.span(),
                              .statistics = statistics_.span(),
                              .plans = {experiment_.compute().plans().begin(), experiment_.compute().plans().end()},
                              .cuda_graphs = experiment_.compute().cuda_graphs()});
    data_ = open_data(experiment_.work().data(), shape_of(experiment_.work()), experiment_.seed());
    sampler_.emplace(context, Random(experiment_.seed()).fork("sample"));
    loop_.emplace(context, participant_.exchange(), *program_, *data_, shape_of(experiment_.work()), batch);
  }

  void train(proto::Report& report) {
    prepare_worker();
    sampler_->take_weights(Sampler::kWeightsBefore);
    for (Step step = 0; step < total_steps(); ++step) {
      participant_.begin_step(step);
      const StepTimes times = loop_->run_step(step, [&](const Bucket& bucket, Stream& compute) {
        if (step == 0) sampler_->take_gradient(bucket, compute);
        member_.passed_buckets(bucket.index + 1);
      });
      if (step == 0) sampler_->take_weights(Sampler::kWeightsAfter);
      participant_.record(times, report);
    }
    sampler_->write(report);
  }

  /// With this worker's batch-norm statistics, as PyTorch's DistributedDataParallel would keep.
  void save() {
    const Buffer<float> weights = participant_.weights();
    const Buffer<float> statistics = on_host(*device_, statistics_, participant_.context().deadline());
    const ModelState state{
        {weights.begin(), weights.end()}, {statistics.begin(), statistics.end()}, batches_tracked_ + total_steps()};
    save_state(graph_, state, unjudged_weights(trial_));
  }

  const proto::Experiment& experiment_;
  const proto::Trial& trial_;
  Member& member_;
  Graph graph_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Device> device_;
  Buffer<float> statistics_;
  std::int64_t batches_tracked_ = 0;
  Participant participant_;
  std::unique_ptr<Program> program_;
  std::unique_ptr<DataSet> data_;
  std::optional<Sampler> sampler_;
  std::optional<TrainingLoop> loop_;
};

}  // namespace

std::unique_ptr<TrialRun> make_training_run(const proto::Order& order, Member& member, const Arm& arm) {
  return std::make_unique<TrainingRun>(order, member, arm);
}

}  // namespace lockstep
