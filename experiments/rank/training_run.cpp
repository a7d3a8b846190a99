#include <cmath>

#include <fmt/core.h>

#include "common/base/error.h"
#include "common/device/transfer.h"
#include "experiments/job/control.h"
#include "experiments/rank/catalogue.h"
#include "experiments/rank/checkpoints.h"
#include "experiments/rank/participant.h"
#include "experiments/rank/sampler.h"
#include "experiments/rank/trial_run.h"
#include "worker/engine/binding.h"
#include "worker/engine/engines.h"
#include "worker/loop/evaluation.h"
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
        evaluators_(arm.backend.synchronises ? static_cast<int>(trial_.workers()) : 1),
        graph_(graph_of(experiment_.work())),
        device_(open_device(order, member.rank())),
        participant_(order, member, arm, *device_, plan_buckets(graph_, arm.settings.bytes("bucket")), load_model()) {}

  ~TrainingRun() override { participant_.leave(); }

  proto::Report run() override {
    participant_.connect();
    if (is_worker()) prepare_worker();
    if (trial_.epochs_done() > 0) restore();
    for (Step step = participant_.first_step(); step < total_steps(); ++step) {
      if (is_worker()) {
        train(step);
      } else {
        participant_.serve(step);
      }
      if (trial_.steps_per_epoch() > 0 && (step + 1) % trial_.steps_per_epoch() == 0) {
        participant_.pause([&] { end_epoch(step + 1); });
      }
    }
    participant_.end_steps();
    participant_.describe(report_);
    if (member_.rank() == 0 && !trial_.save().empty()) save();
    return std::move(report_);
  }

 private:
  [[nodiscard]] Step total_steps() const { return experiment_.warmup() + experiment_.steps(); }
  [[nodiscard]] bool is_worker() const { return participant_.context().is_worker(); }
  [[nodiscard]] Deadline deadline() const { return deadline_in(Seconds(experiment_.timeout_s())); }
  /// Beside a GPU, they are what a worker's cores are for.
  [[nodiscard]] int input_threads() const {
    return std::max(kFewestInputThreads,
                    is_on_gpus(experiment_) ? static_cast<int>(experiment_.compute().threads()) : 0);
  }

  Arenas load_model() {
    const std::string& path = experiment_.work().weights();
    const ModelState state = path.empty() ? initial_state(graph_, experiment_.seed()) : load_state(graph_, path);
    batches_tracked_ = state.batches_tracked;
    statistics_ = on_device(*device_, state.statistics, deadline());
    return {on_device(*device_, state.weights, deadline()), device_->allocate<float>(state.weights.size())};
  }

  void prepare_worker() {
    const ExchangeContext& context = participant_.context();
    const auto batch = static_cast<int>(trial_.batch());
    engine_ = make_engine(experiment_.compute().engine());  // only now: a server's host may have no GPU
    program_ = engine_->bind(binding_of(experiment_.compute(), graph_, *device_, batch, context.arenas.weights.span(),
                                        context.arenas.gradients.span(), statistics_.span()));
    data_ = data_of(experiment_);
    sampler_.emplace(context, Random(experiment_.seed()).fork("sample"));
    loop_.emplace(context, participant_.exchange(), *program_, *data_, shape_of(experiment_.work()), batch,
                  experiment_.seed(), input_threads());
    sampler_->take_weights(Sampler::kWeightsBefore);
  }

  void train(Step step) {
    participant_.begin_step(step);
    const StepTimes times = loop_->run_step(step, [&](const Bucket& bucket, Stream& compute) {
      if (step == 0) sampler_->take_gradient(bucket, compute);
      member_.passed_buckets(bucket.index + 1);
    });
    if (!std::isfinite(times.loss)) {
      throw WrongResult(
          fmt::format("the loss is not finite on rank {} at step {}; a lower --lr may help", member_.rank(), step));
    }
    participant_.record(times, report_);
    if (step > 0) return;
    sampler_->take_weights(Sampler::kWeightsAfter);
    sampler_->write(report_);
  }

  void end_epoch(Step steps_done) {
    const std::uint32_t epoch = steps_done / trial_.steps_per_epoch();
    proto::Evaluation& evaluation = *report_.add_evaluations() = evaluate_together();
    evaluation.set_epoch(epoch);
    if (!std::isfinite(evaluation.loss_sum())) {
      throw WrongResult(fmt::format("the validation loss is not finite after epoch {}; a lower --lr may help", epoch));
    }
    member_.ended_epoch(evaluation);
    if (!trial_.checkpoints().empty() && steps_done < total_steps()) write_checkpoint(epoch);
  }

  /// Of worker 0's model, which is the one that save() writes: the others borrow its batch-norm statistics. Where their
  /// weights differ too, as under the control, they take no share.
  proto::Evaluation evaluate_together() {
    const Buffer<float> on_entry = on_host(*device_, statistics_, deadline());
    const std::vector<float> own(on_entry.begin(), on_entry.end());
    const std::string offered(reinterpret_cast<const char*>(own.data()), on_entry.size_bytes());
    const std::string lent = participant_.gather(member_.rank() == 0 ? offered : "").front();

    proto::Evaluation share;
    if (member_.rank() < evaluators_ && data_->validation_samples() > 0) {
      to_device(*device_, statistics_, {reinterpret_cast<const float*>(lent.data()), own.size()}, deadline());
      share = evaluate_share();
      to_device(*device_, statistics_, own, deadline());
    }
    proto::Evaluation whole;
    for (const std::string& bytes : participant_.gather(share.SerializeAsString())) {
      if (!share.ParseFromString(bytes)) throw RunError("a rank's evaluation is malformed");
      whole.set_samples(whole.samples() + share.samples());
      whole.set_correct(whole.correct() + share.correct());
      whole.set_loss_sum(whole.loss_sum() + share.loss_sum());
    }
    return whole;
  }

  proto::Evaluation evaluate_share() {
    const LoaderOptions options{Split::validation, member_.rank(), evaluators_, static_cast<int>(trial_.batch()),
                                input_threads()};
    Loader loader(*data_, shape_of(experiment_.work()), *device_, options);
    const Tally tally =
        evaluate(*program_, loop_->stream(), loader, data_->validation_steps(evaluators_ * trial_.batch()),
                 participant_.context().timeout, [&](std::size_t done) { member_.evaluated_batches(done); });
    proto::Evaluation share;
    share.set_samples(tally.samples);
    share.set_correct(tally.correct);
    share.set_loss_sum(tally.loss_sum);
    return share;
  }

  /// All that this rank carries from step to step, in device memory. Order, augmentation, dropout and the rate are
  /// functions of the step. A dedicated server's arena holds its master weights.
  [[nodiscard]] std::map<std::string, Buffer<float>> state() const {
    const Arenas& arenas = participant_.context().arenas;
    std::map<std::string, Buffer<float>> state{{"weights", arenas.weights}, {"statistics", statistics_}};
    for (std::size_t i = 0; i < arenas.carried.size(); ++i) state[fmt::format("backend.{}", i)] = arenas.carried[i];
    return state;
  }

  [[nodiscard]] Checkpoints::Tensors state_on_host() const {
    Checkpoints::Tensors tensors = state();
    for (auto& [name, values] : tensors) values = on_host(*device_, values, deadline());
    return tensors;
  }

  void write_checkpoint(std::uint32_t epoch) {
    const Checkpoints checkpoints(trial_.checkpoints());
    proto::Report so_far = report_;
    participant_.describe(so_far);
    checkpoints.write(epoch, member_.rank(), so_far, state_on_host());
    participant_.gather({});
    if (member_.rank() == 0) checkpoints.commit(epoch);
  }

  void restore() {
    const Checkpoints::Tensors tensors = state_on_host();
    report_ = Checkpoints(trial_.checkpoints()).read(trial_.epochs_done(), member_.rank(), tensors);
    if (std::cmp_not_equal(report_.record().steps_size(), is_worker() ? participant_.first_step() : 0) ||
        std::cmp_not_equal(report_.evaluations_size(), trial_.epochs_done())) {
      throw InputError("the checkpoint in " + trial_.checkpoints() + " is another trial's");
    }
    if (!device_->shares_host_memory()) {
      for (const auto& [name, memory] : state()) to_device(*device_, memory, tensors.at(name).span(), deadline());
    }
    participant_.continue_clock(report_.record());
  }

  /// With this worker's batch-norm statistics, as PyTorch's DistributedDataParallel would keep.
  void save() {
    const Buffer<float> weights = participant_.weights();
    const Buffer<float> statistics = on_host(*device_, statistics_, deadline());
    const ModelState state{
        {weights.begin(), weights.end()}, {statistics.begin(), statistics.end()}, batches_tracked_ + total_steps()};
    save_state(graph_, state, unjudged_weights(trial_));
  }

  const proto::Experiment& experiment_;
  const proto::Trial& trial_;
  Member& member_;
  int evaluators_;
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
  proto::Report report_;
};

}  // namespace

std::unique_ptr<TrialRun> make_training_run(const proto::Order& order, Member& member, const Arm& arm) {
  return std::make_unique<TrainingRun>(order, member, arm);
}

}  // namespace lockstep
