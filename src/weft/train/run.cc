#include "weft/train/run.h"

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/cluster/agree.h"
#include "weft/config/derived.h"
#include "weft/hardware/open.h"
#include "weft/tokenizer/token_classes.h"
#include "weft/train/fit.h"
#include "weft/train/log_lines.h"
#include "weft/train/loop.h"
#include "weft/train/rl_devices.h"
#include "weft/train/rl_inputs.h"
#include "weft/train/same_config.h"
#include "weft/train/saver.h"
#include "weft/train/stored_logits.h"
#include "weft/view/report.h"

namespace weft {
namespace {

// A run that is still saving has another newest checkpoint from one moment to the next.
std::unique_ptr<Pretrained> OpenEverywhere(const Config& config) {
  std::unique_ptr<Pretrained> model = Pretrained::Open(config.load_parameters_path, config);
  const std::string firsts = cluster::Broadcast(model->Describe());
  Require(model->Describe() == firsts, "load_parameters_path is {} here and {} on rank 0. Name one checkpoint",
          model->Describe(), firsts);
  return model;
}

// Which tokens Engram takes as alike. Only the first process has the tokenizer.
std::vector<int32_t> EngramClasses(const Config& config, const Inputs& inputs) {
  if (config.engram_layers.empty()) return {};
  const std::vector<int32_t> own = inputs.tokenizer ? TokenClasses(*inputs.tokenizer) : std::vector<int32_t>();
  const std::string bytes =
      cluster::Broadcast({reinterpret_cast<const char*>(own.data()), own.size() * sizeof(int32_t)});
  std::vector<int32_t> classes(bytes.size() / sizeof(int32_t));
  std::ranges::copy(bytes, reinterpret_cast<char*>(classes.data()));
  return classes;
}

// A function stands in the config as a program would, so prompts are worded alike, and the run's config.yml tells.
void NameReward(Config& config, const TrainHooks& hooks) {
  constexpr std::string_view kFunction = "(a function)";
  if (!hooks.reward) {
    return Require<UsageError>(config.reward_program != kFunction,
                               "this config's reward was a function. Give that again, or set reward_program");
  }
  Require<UsageError>(config.use_grpo, "only reinforcement learning takes a reward function");
  Require<UsageError>(config.reward_program.empty() || config.reward_program == kFunction,
                      "give a reward function or reward_program, and not both");
  config.reward_program = kFunction;
  config.set_keys.insert("reward_program");
}

}  // namespace

RunOutcome Train(Config config, const TrainHooks& hooks) {
  const Stopwatch clock;
  NameReward(config, hooks);
  ImplyRlData(config);
  RequireData(config);
  RequireFirstsConfig(config);
  RunFolder folder(config);

  // As in MaxText, a run's own checkpoints come before load_parameters_path.
  const Pretrained* start = folder.resumed();
  std::unique_ptr<Pretrained> loaded;
  if (!config.load_parameters_path.empty() || !config.load_full_state_path.empty()) {
    if (start == nullptr) start = (loaded = OpenEverywhere(config)).get();
    AdoptModel(config, start->config());
    if (config.lora_rank == 0 && start->config().lora_frozen_rank > 0) {
      Log("note: the adapters of {} are merged, and all weights are trained. Set lora_rank to train another adapter",
          start->Describe());
    }
  }
  Require<UsageError>(start != nullptr || (config.lora_restore_path + config.hf_lora_adapter_path).empty(),
                      "an adapter needs the model that it was trained on. Name that, or set load_parameters_path");
  std::optional<Teacher> teacher;
  if (config.use_distillation) teacher.emplace(config).RequireSameWords(config, start);

  std::shared_ptr<Backend> backend = OpenBackend(config);
  const Samplers samplers = config.use_grpo ? SetSamplersAside(config, backend) : Samplers();
  if (config.use_grpo) ChooseRlDtype(config, folder, *backend);
  if (folder.resumed() != nullptr) folder.Continue(config);
  Inputs inputs = OpenInputs(config, folder, start == nullptr && teacher ? &teacher->model() : start, *backend);
  if (teacher) inputs.fingerprints["the teacher"] = teacher->Fingerprint();
  folder.RequireSameInputs(inputs.fingerprints);
  if (folder.first_step() >= config.TotalSteps() && !folder.HasWorkLeft()) {
    Log("{} has already finished {} steps. Raise steps to go on, or name a new run with run_name=NAME",
        (folder.durable_step() < 0 && start != nullptr ? start->Describe() : folder.path().string()),
        folder.first_step());
    return {.steps = folder.first_step()};
  }
  FitRemat(config, *backend);
  CheckDerived(config, /*devices_known=*/folder.resumed() == nullptr);  // A run may resume on other devices.
  config.expected.clear();
  TrainStep step(config, *backend);
  LogPlan(config, step, *backend);
  FitSnapshot(config, step, *backend);

  if (teacher && !config.offline_data_dir.empty()) {
    const int64_t rows = config.TotalSteps() * folder.StepRows(config);
    inputs.train = WithStoredLogits(config, *teacher, std::move(inputs.train), rows, *backend);
  }
  const auto load_teacher = [&](const NamedPieces& weights) { teacher->Load(weights); };
  if (loaded || start == nullptr) {
    const std::vector<int32_t> classes = EngramClasses(config, inputs);
    const auto fill = [&](const NamedPieces& weights) {
      loaded ? loaded->LoadPieces(config, weights)
             : InitializeWeights(step.weights(), config.init_weights_seed, weights, classes);
      if (loaded) Log("Loaded the weights of {}", loaded->Describe());
      if (teacher) teacher->Initialize(config, weights);
    };
    step.Start(fill, load_teacher);
  } else {
    step.Restore([&](const TrainState& state) { folder.Restore(state); }, load_teacher);
    Log("Resuming from {}", start->Describe());
    if (const int64_t before = start->config().ScheduleSteps(); before != config.ScheduleSteps()) {
      Log("note: the learning-rate schedule had {} steps and now has {}, so the rate jumps", before,
          config.ScheduleSteps());
    }
  }

  if (inputs.rollouts != nullptr)
    inputs.rollouts->Use(GeneratorOver(config, *inputs.rollouts, step, backend, samplers));

  folder.Begin(config, inputs.fingerprints);
  try {
    const RunOutcome outcome = RunLoop(config, folder, std::move(inputs), step, *backend, clock, hooks);
    if (cluster::IsFirst()) view::LeaveReport(folder.path());
    return outcome;
  } catch (const std::exception& error) {
    if (cluster::IsFirst()) view::LeaveReport(folder.path(), error.what());
    throw;
  }
}

}  // namespace weft
