#include "weft/train/loop.h"

#include <cmath>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/models/model.h"
#include "weft/report/goodput.h"
#include "weft/report/metrics.h"
#include "weft/train/evaluator.h"
#include "weft/train/global_batch.h"
#include "weft/train/interrupt.h"
#include "weft/train/log_lines.h"
#include "weft/train/saver.h"
#include "weft/train/watchdog.h"

namespace weft {
namespace {

std::vector<Path> MetricsFiles(const Config& config) {
  if (!cluster::IsFirst()) return {};
  std::vector<Path> files{config.RunFolder() / "metrics.jsonl"};
  if (!config.metrics_file.empty()) files.emplace_back(config.metrics_file);
  return files;
}

class Loop {
 public:
  Loop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend, Stopwatch start)
      : config_(config),
        folder_(folder),
        inputs_(std::move(inputs)),
        step_(step),
        metrics_(MetricsFiles(config), config.run_name, folder.first_step(), folder.manifest().owes_evaluation),
        goodput_(cluster::IsFirst() ? folder.path() / "goodput.jsonl" : "", start),
        watchdog_(config.stack_trace_interval_seconds, config.abort_on_hang),
        saver_(config, folder, step, backend, [this](const Path& checkpoint) { WriteExtras(checkpoint); }),
        tflops_(CountFlops(config).total() / 1e12),
        tokens_(static_cast<double>(folder.StepRows(config) * config.max_target_length) /
                static_cast<double>(config.device_count)),
        next_(folder.first_step()),
        saved_(folder.durable_step()) {
    if (cluster::IsFirst()) SyncFolder(folder.path());  // The metrics' file may be new.
    if (inputs_.eval) {
      evaluator_.emplace(config, backend);
      eval_start_ = inputs_.eval->Position();
      owes_evaluation_ = folder.manifest().owes_evaluation;
      reached_target_ = folder.manifest().reached_target;
    }
    if (!folder.manifest().data_position.empty() && !config.reuse_example_batch)
      inputs_.train->Seek(folder.manifest().data_position);
    position_ = inputs_.train->Position();
    ReadBatch(next_);
  }

  int Run() {
    const int64_t first = next_;
    const int64_t total = config_.TotalSteps();
    const Stopwatch clock;
    const ProgressBar bar(first, total);
    DeferInterrupts();
    if (first < total) Log("Training steps {} to {} in {}", first, total - 1, folder_.path().string());
    if (owes_evaluation_) Evaluate();
    while (next_ < total && !reached_target_ && has_batch_ && !Interrupted()) {
      Step();
      bar.Show(next_, fmt::format("loss {:.3f}", loss_));
      const int64_t done = next_ - 1;
      const int64_t since = done - config_.eval_start_step;
      if (evaluator_ && since >= 0 && (since % config_.eval_interval == 0 || next_ == total)) Evaluate();
      if (const std::optional<Tier> tier = saver_.Due(done)) Save(*tier, config_.async_checkpointing && next_ < total);
    }
    Begin(Phase::kCheckpoints, "finishing the last save before", next_);
    saver_.Finish();

    const bool early = next_ < total || owes_evaluation_;
    if (early && signal_ == 0) {
      Log("Training stopped: {} after {} steps", reached_target_ ? "it reached target_eval_loss" : "the data ran out",
          next_);
    }
    if (early || config_.save_checkpoint_on_completion) Save(Tier::kDurable, /*in_background=*/false);
    if (saved_ == next_ - 1) folder_.ClearLocal();
    metrics_.Sync();
    Log("{}", goodput_.Finish());
    if (config_.profiler == "ops" && next_ > first) LogProfile(step_.executable().Profile(), next_ - first);
    if (early && signal_ != 0) {
      Log("Interrupted after {} steps. {}", next_,
          config_.enable_checkpointing ? "The same command resumes"
                                       : "Nothing is saved, as enable_checkpointing=false");
      return 128 + signal_;
    }
    Log("Finished {} steps in {}", next_ - first, DescribeDuration(clock.seconds()));
    return 0;
  }

 private:
  // A signal may reach only some of the processes, or reach them a step apart.
  bool Interrupted() {
    signal_ = static_cast<int>(cluster::Highest(PendingInterrupt()));
    return signal_ != 0;
  }

  void Begin(Phase phase, const char* activity, int64_t step) {
    goodput_.Enter(phase);
    watchdog_.Begin(activity, step);
  }

  void ReadBatch(int64_t step) {
    Begin(Phase::kData, "reading the data of", step);
    has_batch_ = ReadRows(*inputs_.train, RowsAt(config_, folder_.StepRows(config_), step), step_.batch());
  }

  // The next batch is read while the devices work.
  void Step() {
    const Stopwatch clock;
    const Phase phase = next_ < metrics_.reached() ? Phase::kRepeatedSteps : Phase::kTraining;
    Begin(phase, "computing", next_);
    step_.Run(next_);
    position_ = inputs_.train->Position();
    if (!config_.reuse_example_batch) ReadBatch(next_ + 1);
    Begin(phase, "computing", next_);
    Metrics metrics = step_.metrics();
    const double seconds = clock.seconds();

    metrics.insert({{"perf/step_time_seconds", seconds},
                    {"perf/per_device_tflops", tflops_},
                    {"perf/per_device_tflops_per_sec", tflops_ / seconds},
                    {"perf/per_device_tokens", tokens_},
                    {"perf/per_device_tokens_per_sec", tokens_ / seconds}});
    Begin(phase, "writing the metrics of", next_);
    LogStep(next_, metrics);
    metrics_.Write(next_, metrics);
    CheckFinite(metrics);
    Begin(phase, "ending", next_++);
  }

  void CheckFinite(const Metrics& metrics) {
    loss_ = metrics.at("learning/loss");
    // The loss is from before the update, so the norms are the first to show that a step went wrong.
    const bool skipped = config_.skip_step_on_spikes && metrics.at("optim/step_skipped") > 0;
    healthy_ =
        std::isfinite(metrics.at("learning/param_norm") + (skipped ? 0 : loss_ + metrics.at("learning/raw_grad_norm")));
    if (skipped) Log("Step {} is skipped, as its loss or gradient spiked", next_);
    if (healthy_ || !(std::isinf(loss_) ? config_.abort_on_inf_loss : config_.abort_on_nan_loss)) return;
    const std::string fault = std::isfinite(loss_)
                                  ? "the gradients or weights became NaN or infinite, as the next loss would"
                                  : fmt::format("the loss is {}", std::isnan(loss_) ? "NaN" : "infinite");
    saver_.Finish();
    metrics_.Sync();
    Fail("at step {} {}. {}. Lower learning_rate, or raise warmup_steps_fraction", next_, fault,
         saved_ < 0 ? "No checkpoint was saved" : fmt::format("The checkpoint of step {} is untouched", saved_));
  }

  void Evaluate() {
    inputs_.eval->Seek(eval_start_);
    bool whole = true;
    const Metrics metrics = evaluator_->Run(step_.weight_and_reference_buffers(), *inputs_.eval, [&](int64_t batches) {
      Begin(Phase::kEvaluation, "evaluating after", next_ - 1);
      ShowStatus(fmt::format("Evaluating: batch {}", batches + 1));
      whole = !Interrupted();
      return whole && (config_.eval_steps <= 0 || batches < config_.eval_steps);
    });
    owes_evaluation_ = !whole;
    if (!whole) return;
    LogEvaluation(next_ - 1, metrics);
    metrics_.Write(next_ - 1, metrics);
    reached_target_ =
        config_.target_eval_loss > 0 && cluster::Any(metrics.at("eval/avg_loss") <= config_.target_eval_loss);
  }

  void Save(Tier tier, bool in_background) {
    if (!config_.enable_checkpointing || saved_ == next_ - 1) return;
    if (cluster::Any(!healthy_))
      return Log("warning: step {} is not saved, as its loss or weights are not finite", next_ - 1);
    Begin(Phase::kCheckpoints, "saving", next_ - 1);
    saver_.Save(tier,
                {.step = next_ - 1,
                 .data_position = position_,
                 .fingerprints = inputs_.fingerprints,
                 .owes_evaluation = owes_evaluation_,
                 .reached_target = reached_target_},
                in_background);
    if (tier == Tier::kDurable) saved_ = next_ - 1;
  }

  // On the saver's thread. No checkpoint is published before the metrics of its steps are safe.
  void WriteExtras(const Path& checkpoint) {
    if (inputs_.tokenizer) inputs_.tokenizer->Save(checkpoint);
    metrics_.Sync();
  }

  const Config& config_;
  const RunFolder& folder_;
  Inputs inputs_;
  TrainStep& step_;
  std::optional<Evaluator> evaluator_;
  std::string eval_start_;
  MetricsWriter metrics_;
  Goodput goodput_;
  Watchdog watchdog_;
  Saver saver_;             // After all that its thread uses.
  double tflops_, tokens_;  // Of a step, on one device.
  int64_t next_;            // The step to take.
  int64_t saved_;           // The step of the newest durable checkpoint, which may still be under way.
  std::string position_;    // In the data, after the last batch that was trained on.
  bool has_batch_ = false;
  int signal_ = 0;
  double loss_ = 0;
  bool healthy_ = true;
  bool owes_evaluation_ = false;
  bool reached_target_ = false;
};

}  // namespace

int RunLoop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend,
            Stopwatch start) {
  return Loop(config, folder, std::move(inputs), step, backend, start).Run();
}

}  // namespace weft
