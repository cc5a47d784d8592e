#include "weft/train/loop.h"

#include <cmath>
#include <exception>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/models/model.h"
#include "weft/report/goodput.h"
#include "weft/report/metrics.h"
#include "weft/rl/rollouts.h"
#include "weft/train/evaluator.h"
#include "weft/train/global_batch.h"
#include "weft/train/interrupt.h"
#include "weft/train/log_lines.h"
#include "weft/train/monitors.h"
#include "weft/train/profiler.h"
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

// Rollouts are also evaluated before the first step.
bool OwesEvaluation(const RunFolder& folder, const Inputs& inputs) {
  return folder.manifest().owes_evaluation || (inputs.rollouts != nullptr && folder.first_step() == 0);
}

class Loop {
 public:
  Loop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend, Stopwatch start,
       const TrainHooks& hooks)
      : config_(config),
        hooks_(hooks),
        folder_(folder),
        inputs_(std::move(inputs)),
        step_(step),
        monitors_(config, folder.first_step(), OwesEvaluation(folder, inputs_)),
        profiler_(config, folder.first_step()),
        metrics_(MetricsFiles(config), config.run_name, folder.first_step(), OwesEvaluation(folder, inputs_)),
        goodput_(cluster::IsFirst() ? folder.path() / "goodput.jsonl" : "", start),
        watchdog_(config.stack_trace_interval_seconds, config.abort_on_hang),
        saver_(config, folder, step, backend, [this](const Path& checkpoint) { WriteExtras(checkpoint); }),
        tflops_(CountFlops(config).total() / 1e12),
        tokens_(static_cast<double>(folder.StepRows(config) * config.max_target_length) /
                static_cast<double>(config.device_count)),
        next_(folder.first_step()),
        saved_(folder.durable_step()) {
    if (inputs_.rollouts != nullptr) StartRollouts();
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
    if (inputs_.rollouts == nullptr) ReadBatch(next_);
  }

  RunOutcome Run() {
    const int64_t first = next_;
    const int64_t total = config_.TotalSteps();
    const Stopwatch clock;
    const ProgressBar bar(first, total);
    DeferInterrupts();
    if (first < total) Log("Training steps {} to {} in {}", first, total - 1, folder_.path().string());
    if (owes_evaluation_) Evaluate();
    profiler_.Reach(next_);
    while (next_ < total && !reached_target_ && !dismissed_ && fault_.empty() && !Interrupted() && HasBatch()) {
      Step();
      bar.Show(next_, inputs_.rollouts != nullptr
                          ? fmt::format("reward {:.3f}", inputs_.rollouts->metrics().at("rl/reward"))
                          : fmt::format("loss {:.3f}", loss_));
      if (EvaluationIsDue()) Evaluate();
      if (const std::optional<Tier> tier = saver_.Due(next_ - 1))
        Save(*tier, config_.async_checkpointing && next_ < total);
      profiler_.Reach(next_);
    }
    profiler_.Finish(next_);
    Begin(Phase::kCheckpoints, "finishing the last save before", next_);
    saver_.Finish();

    const bool early = next_ < total || owes_evaluation_;
    if (early && signal_ == 0 && fault_.empty()) {
      Log("Training stopped: {} after {} steps",
          reached_target_ ? "it reached target_eval_loss"
          : dismissed_    ? "its caller ended it"
                          : "the data ran out",
          next_);
    }
    if (early || config_.save_checkpoint_on_completion) Save(Tier::kDurable, /*in_background=*/false);
    if (saved_ == next_ - 1) folder_.ClearLocal();
    SyncRecords();
    Log("{}", goodput_.Finish());
    if (thrown_) std::rethrow_exception(thrown_);
    if (!fault_.empty()) {
      Fail("{}. {}", fault_, saved_ < 0 ? "Nothing was saved" : "Once that is mended, the same command resumes");
    }
    if (config_.profiler == "ops" && next_ > first) LogProfile(step_.executable().Profile(), next_ - first);
    if (early && signal_ != 0) {
      Log("Interrupted after {} steps. {}", next_,
          config_.enable_checkpointing ? "The same command resumes"
                                       : "Nothing is saved, as enable_checkpointing=false");
      return {.steps = next_, .signal = signal_};
    }
    Log("Finished {} steps in {}", next_ - first, DescribeDuration(clock.seconds()));
    return {.steps = next_, .dismissed = early && dismissed_ && !reached_target_};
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
    profiler_.Begin(activity, step);
  }

  void ReadBatch(int64_t step) {
    if (step >= config_.TotalSteps()) return;
    Begin(Phase::kData, "reading the data of", step);
    has_batch_ = ReadRows(*inputs_.train, RowsAt(config_, folder_.StepRows(config_), step), step_.batch());
  }

  void StartRollouts() {
    const auto open = [&](std::optional<MetricsWriter>& writer, const char* name) {
      const auto files = cluster::IsFirst() ? std::vector{folder_.path() / name} : std::vector<Path>();
      writer.emplace(files, config_.run_name, next_, OwesEvaluation(folder_, inputs_));
    };
    open(completions_, "completions.jsonl");
    if (config_.eval_make_lst) open(listed_, "eval_list.jsonl");
    owes_evaluation_ = OwesEvaluation(folder_, inputs_) && inputs_.rollouts->evaluates();
    const auto stop = [this] {
      watchdog_.Begin("sampling or rewarding completions for", next_);
      return PendingInterrupt() != 0;
    };
    const auto keep = [this](std::string_view record, bool evaluation) {
      completions_->WriteObject(evaluation ? next_ - 1 : next_, record);
    };
    const auto list = [this](std::string_view record) { listed_->WriteObject(next_ - 1, record); };
    const RewardFunction reward = [this](std::span<const Attempt> attempts) {
      try {
        return hooks_.reward(attempts);
      } catch (...) {
        thrown_ = std::current_exception();
        Fail("the reward function failed");
      }
    };
    inputs_.rollouts->Start({stop, keep, list, hooks_.reward ? reward : RewardFunction()});
  }

  void Record(int64_t step, const Metrics& metrics) {
    metrics_.Write(step, metrics);
    monitors_.Write(step, metrics);
  }

  void TellCaller(int64_t step, const Metrics& metrics) {
    if (!hooks_.on_metrics) return;
    bool goes_on = false;
    try {
      goes_on = hooks_.on_metrics(step, metrics);
    } catch (...) {
      thrown_ = std::current_exception();
    }
    dismissed_ = cluster::Any(!goes_on);
  }

  // Whether rollouts got through `action`. A fault, such as a user's program's, ends the run only once it is saved.
  bool RollOut(const std::function<bool()>& action) {
    try {
      if (action()) return true;
    } catch (const Error& error) {
      fault_ = error.what();
    }
    Interrupted();
    return false;
  }

  // Rollouts need the weights that the last step left, and so cannot be read ahead.
  bool HasBatch() {
    if (inputs_.rollouts == nullptr) return has_batch_;
    Begin(PhaseOfStep(), "sampling for", next_);
    return RollOut([&] { return inputs_.train->Next(step_.batch()); });
  }

  Phase PhaseOfStep() const { return next_ < metrics_.reached() ? Phase::kRepeatedSteps : Phase::kTraining; }

  // The next batch is read while the devices work.
  void Step() {
    const Stopwatch clock;
    const Phase phase = PhaseOfStep();
    Begin(phase, "computing", next_);
    step_.Run(next_);
    position_ = inputs_.train->Position();
    if (!config_.reuse_example_batch && inputs_.rollouts == nullptr) ReadBatch(next_ + 1);
    Begin(phase, "computing", next_);
    Metrics metrics = step_.metrics();
    double seconds = clock.seconds();
    double filled = 1;
    if (inputs_.rollouts != nullptr) {
      metrics.insert(inputs_.rollouts->metrics().begin(), inputs_.rollouts->metrics().end());
      for (const char* of_text : {"learning/lm_loss", "learning/perplexity"}) metrics.erase(of_text);
      seconds += metrics.at("perf/rollout_seconds");
      filled = metrics.at("rl/packed_tokens") / (tokens_ * static_cast<double>(config_.device_count));
    }
    metrics.insert({{"perf/step_time_seconds", seconds},
                    {"perf/per_device_tflops", filled * tflops_},
                    {"perf/per_device_tflops_per_sec", filled * tflops_ / seconds},
                    {"perf/per_device_tokens", filled * tokens_},
                    {"perf/per_device_tokens_per_sec", filled * tokens_ / seconds}});
    Begin(phase, "writing the metrics of", next_);
    (config_.hide_profiler_step_metric && profiler_.IsAtEdge(next_) ? LogProfiledStep : LogStep)(next_, metrics);
    Record(next_, metrics);
    if (config_.IsSet("log_period") && (next_ + 1) % config_.log_period == 0) SyncEarly();
    CheckFinite(metrics);
    TellCaller(next_, metrics);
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
    SyncRecords();
    Fail("at step {} {}. {}. Lower learning_rate, or raise warmup_steps_fraction", next_, fault,
         saved_ < 0 ? "No checkpoint was saved" : fmt::format("The checkpoint of step {} is untouched", saved_));
  }

  bool EvaluationIsDue() const {
    const bool last = next_ == config_.TotalSteps();
    const int64_t since = next_ - 1 - config_.eval_start_step;
    if (inputs_.rollouts == nullptr) return evaluator_ && since >= 0 && (since % config_.eval_interval == 0 || last);
    return inputs_.rollouts->evaluates() &&
           (last || (since >= 0 && config_.eval_interval > 0 && next_ % config_.eval_interval == 0));
  }

  std::optional<Metrics> MeasureRewards() {
    Begin(Phase::kEvaluation, "evaluating after", next_ - 1);
    ShowStatus("Evaluating");
    std::optional<Metrics> metrics;
    RollOut([&] { return (metrics = inputs_.rollouts->Evaluate()).has_value(); });
    return metrics;
  }

  std::optional<Metrics> MeasureLoss() {
    inputs_.eval->Seek(eval_start_);
    bool whole = true;
    const Metrics metrics = evaluator_->Run(step_.weight_and_reference_buffers(), *inputs_.eval, [&](int64_t batches) {
      Begin(Phase::kEvaluation, "evaluating after", next_ - 1);
      ShowStatus(fmt::format("Evaluating: batch {}", batches + 1));
      whole = !Interrupted();
      return whole && (config_.eval_steps <= 0 || batches < config_.eval_steps);
    });
    return whole ? std::optional(metrics) : std::nullopt;
  }

  void Evaluate() {
    owes_evaluation_ = true;
    if (dismissed_) return;
    const std::optional<Metrics> metrics = inputs_.rollouts != nullptr ? MeasureRewards() : MeasureLoss();
    owes_evaluation_ = !metrics;
    if (!metrics) return;
    LogEvaluation(next_ - 1, *metrics);
    Record(next_ - 1, *metrics);
    TellCaller(next_ - 1, *metrics);
    reached_target_ =
        config_.target_eval_loss > 0 && cluster::Any(metrics->at("eval/avg_loss") <= config_.target_eval_loss);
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
    SyncRecords();
  }

  // The next checkpoint tries again, so a store that is away for a moment does not end the run.
  void SyncEarly() {
    try {
      SyncRecords();
      Log("The metrics up to step {} are saved", next_);
    } catch (const Error& error) {
      Log("warning: {}", error.what());
    }
  }

  void SyncRecords() {
    metrics_.Sync();
    monitors_.Sync();
    if (completions_) completions_->Sync();
    if (listed_) listed_->Sync();
  }

  const Config& config_;
  const TrainHooks& hooks_;
  const RunFolder& folder_;
  Inputs inputs_;
  TrainStep& step_;
  std::optional<Evaluator> evaluator_;
  std::string eval_start_;
  Monitors monitors_;
  Profiler profiler_;
  MetricsWriter metrics_;
  std::optional<MetricsWriter> completions_, listed_;
  Goodput goodput_;
  Watchdog watchdog_;
  Saver saver_;                // After all that its thread uses.
  double tflops_, tokens_;     // Of a step, on one device.
  int64_t next_;               // The step to take.
  int64_t saved_;              // The step of the newest durable checkpoint, which may still be under way.
  std::string position_;       // In the data, after the last batch that was trained on.
  std::string fault_;          // Of rollouts.
  std::exception_ptr thrown_;  // By a hook.
  bool dismissed_ = false;     // By a hook, in any process.
  bool has_batch_ = false;
  int signal_ = 0;
  double loss_ = 0;
  bool healthy_ = true;
  bool owes_evaluation_ = false;
  bool reached_target_ = false;
};

}  // namespace

RunOutcome RunLoop(const Config& config, const RunFolder& folder, Inputs inputs, TrainStep& step, Backend& backend,
                   Stopwatch start, const TrainHooks& hooks) {
  return Loop(config, folder, std::move(inputs), step, backend, start, hooks).Run();
}

}  // namespace weft
