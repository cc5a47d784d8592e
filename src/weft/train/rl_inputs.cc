#include "weft/train/rl_inputs.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/base/random.h"
#include "weft/cluster/agree.h"
#include "weft/config/data_keys.h"
#include "weft/config/keys.h"
#include "weft/models/checks.h"
#include "weft/rl/sampling.h"
#include "weft/train/choices.h"
#include "weft/train/fit.h"
#include "weft/train/rl_problems.h"

namespace weft {
namespace {

constexpr int64_t kLongestUnasked = 4096;  // Of a prompt with its completion.
constexpr int64_t kUsualCompletion = 256;
constexpr int64_t kUsualBatches = 50;
constexpr int64_t kMostPendingTokens = 8'000'000;  // A checkpoint's manifest holds them.

int64_t Parts(int64_t whole, int64_t each) { return (whole + each - 1) / each; }

void RefuseWhatCannotWork(const Config& c, const Pretrained* start) {
  Require<UsageError>(start != nullptr,
                      "reinforcement learning needs a trained model. Name one first, or set load_parameters_path");
  Require<UsageError>(c.dataset_type != "synthetic", "reinforcement learning needs problems. Set train_files");
  const std::pair<bool, std::string_view> refused[] = {
      {c.enable_diloco, "enable_diloco"},
      {c.parameter_memory_host_offload, "parameter_memory_host_offload"},
      {c.enable_rampup_batch_size, "enable_rampup_batch_size"},
      {c.reuse_example_batch, "reuse_example_batch"},
      {!c.target_length_schedule.empty(), "target_length_schedule"},
      {c.window_warmup_start > 0, "window_warmup_start"},
      {c.enable_dropout && c.dropout_rate > 0, "dropout_rate"},
      {c.z_loss_multiplier > 0, "z_loss_multiplier"},
      {c.target_eval_loss > 0, "target_eval_loss"},
      {!c.serve_weight_dtype.empty() || !c.serve_embedding_dtype.empty(),
       "serve_weight_dtype or serve_embedding_dtype"},
      {!c.draft_model.empty(), "draft_model"},
      {c.decode_presence_penalty != 0 || c.decode_frequency_penalty != 0 || c.decode_repetition_penalty != 1,
       "the decode_ penalties"},
      {!c.decode_stop_strings.empty(), "decode_stop_strings, whose place stop_strings takes"},
      {c.IsSet("decode_sampling_strategy") && c.decode_sampling_strategy == "greedy",
       "decode_sampling_strategy=greedy"}};
  for (const auto& [given, keys] : refused) {
    Require<UsageError>(!given, "reinforcement learning does not work with {}. Leave that unset", keys);
  }
  Require<UsageError>(c.decode_sampling_top_k != 1,
                      "with decode_sampling_top_k=1 a prompt's completions are all the same, and teach nothing");
  SamplingToEvaluate(c);
  for (const std::string& tag :
       {c.reasoning_start_token, c.reasoning_end_token, c.solution_start_token, c.solution_end_token}) {
    Require<UsageError>(!tag.empty(), "the reasoning_ and solution_ tokens cannot be empty. See reward_program");
  }
}

// Settles the length of a completion, and returns the most that a prompt may have.
int64_t ShareOutLength(Config& c, Choices& choices) {
  const bool sized = c.IsSet("max_target_length");
  const int64_t whole = sized ? c.max_target_length : std::min(LongestContext(c), kLongestUnasked);
  const bool divided = c.IsSet("max_prefill_predict_length");
  const int64_t rest = whole - c.max_prefill_predict_length;
  choices.Offer("max_new_tokens",
                std::max<int64_t>(sized && divided ? rest : std::min(kUsualCompletion, whole / 2), 1));
  const int64_t prompt = divided ? c.max_prefill_predict_length : whole - c.max_new_tokens;
  Require<UsageError>(prompt > 0 && prompt + c.max_new_tokens <= whole,
                      "{} tokens do not hold a prompt{} and a completion of max_new_tokens={}. See max_target_length",
                      whole, divided ? fmt::format(" of max_prefill_predict_length={}", prompt) : "", c.max_new_tokens);
  const int64_t pending = (c.off_policy_steps + 1) * c.batch_size * c.num_generations * c.max_new_tokens;
  Require<UsageError>((c.num_iterations == 1 && c.off_policy_steps == 0) || pending <= kMostPendingTokens,
                      "with num_iterations or off_policy_steps a checkpoint holds completions, of at most {} tokens "
                      "in all, and these could have {}. Lower batch_size or off_policy_steps",
                      kMostPendingTokens, pending);
  return prompt;
}

// A step has rows for the longest completions, and computes only the parts that are filled. So the parts are small,
// though large enough for the products to reach their rate.
void ChooseRows(Config& c, int64_t prompt, Choices& choices, Backend& backend) {
  const int64_t part = backend.compiles_slowly() ? 4096 : 768;
  const int64_t one = prompt + c.max_new_tokens;
  const int64_t group = std::min(prompt + c.num_generations * c.max_new_tokens, std::max(part, one + c.max_new_tokens));
  choices.Offer("max_target_length", std::max(std::min(Parts(group, 16) * 16, LongestContext(c)), one));
  choices.Offer("per_device_batch_size", 1);
  const int64_t rows = MostRows(c, prompt, c.max_new_tokens);
  const int64_t own = Parts(rows, c.device_count);
  const int64_t parts = c.IsSet("gradient_accumulation_steps")
                            ? c.gradient_accumulation_steps
                            : Parts(own, std::max<int64_t>(part / c.max_target_length, 1));
  if (!c.IsSet("per_device_batch_size")) c.Choose("per_device_batch_size", std::to_string(Parts(own, parts)));
  choices.Offer("gradient_accumulation_steps", Parts(rows, std::max<int64_t>(c.BatchRows(), 1)));
}

int64_t UsualSteps(const Config& c, int64_t problems) {
  if (c.IsSet("learning_rate_schedule_steps")) return c.ScheduleSteps();
  int64_t batches = Parts(problems * c.num_epoch, c.batch_size);
  if (c.IsSet("num_batches")) {
    batches = static_cast<int64_t>(static_cast<double>(c.num_batches * c.num_epoch) * c.train_fraction);
  } else if (!c.IsSet("num_epoch")) {
    batches = std::min(batches, kUsualBatches);
  }
  return std::clamp<int64_t>(batches * c.num_iterations, 1, INT32_MAX);
}

// Other runs may change the keys of decoding as they go.
std::map<std::string, std::string> Fingerprints(const Config& config, const std::vector<Problem>& problems) {
  Random hash(0);
  for (const Problem& problem : problems) {
    for (const int32_t token : problem.prompt) hash = hash.Fork(token);
    for (const std::string& answer : problem.answers) hash = hash.Fork(answer);
  }
  std::map<std::string, std::string> prints{{"the prompts", cluster::Broadcast(std::to_string(hash.Bits(0)))}};
  for (const char* key : {"max_new_tokens", "decode_sampling_temperature", "decode_sampling_top_k",
                          "decode_sampling_nucleus_p", "decode_seed"}) {
    prints[key] = FindKey(key)->Get(config);
  }
  return prints;
}

}  // namespace

void ImplyRlData(Config& config) {
  if (!config.use_grpo || !config.IsSet("dataset_name") || !TrainDataKey(config).empty()) return;
  Require<UsageError>(!config.IsSet("eval_dataset_name") || config.eval_dataset_name == config.dataset_name,
                      "eval_dataset_name must be dataset_name. For other problems, set eval_files");
  config.dataset_type = "hf";
  config.hf_path = config.dataset_name;
  if (!config.IsSet("hf_name")) config.hf_name = config.hf_subset;
  if (config.IsSet("eval_split") && !config.IsSet("hf_eval_split")) config.hf_eval_split = config.eval_split;
}

void ChooseRlDtype(Config& config, const RunFolder& folder, const Backend& backend) {
  if (folder.resumed() != nullptr) return Adopt(config, folder.resumed()->config(), {"dtype"});
  if (!config.IsSet("dtype") && !backend.compiles_slowly()) config.dtype = Name(kF32);
}

Inputs OpenRlInputs(Config& config, const RunFolder& folder, const Pretrained* start, Backend& backend,
                    std::map<std::string, std::string> fingerprints) {
  RefuseWhatCannotWork(config, start);
  const Tokenizer tokenizer = *WithGivenChatTemplate(TokenizerFor(config, *start), config);
  Choices choices(config);
  choices.Offer("eval_batch_size", 16);
  Problems problems = ReadProblems(config, tokenizer, ShareOutLength(config, choices));
  fingerprints.merge(Fingerprints(config, problems.train));
  Inputs inputs{.fingerprints = std::move(fingerprints)};
  folder.RequireSameInputs(inputs.fingerprints);
  if (cluster::IsFirst()) inputs.tokenizer = tokenizer;

  const int64_t prompt = LongestPrompt(problems.train);
  if (folder.resumed() == nullptr) ChooseRows(config, prompt, choices, backend);
  Require<UsageError>(prompt + config.max_new_tokens <= config.max_target_length,
                      "the longest prompt and its completion have {} tokens. Raise max_target_length",
                      prompt + config.max_new_tokens);
  const int64_t rows = MostRows(config, prompt, config.max_new_tokens);
  Require<UsageError>(rows <= folder.StepRows(config),
                      "{} completions may fill {} rows of {} tokens, and a step has {}. Leave "
                      "gradient_accumulation_steps unset, or raise it",
                      config.batch_size * config.num_generations, rows, config.max_target_length,
                      folder.StepRows(config));
  choices.Offer("steps", UsualSteps(config, std::ssize(problems.train)));

  Log("Data: {} problems to train on, with prompts of up to {} tokens, and {} to evaluate on. A batch is {} "
      "completions of each of {}",
      problems.train.size(), prompt, problems.held_out.size(), config.num_generations, config.batch_size);
  choices.Report();
  auto rollouts =
      std::make_unique<Rollouts>(config, tokenizer, std::move(problems.train), std::move(problems.held_out));
  inputs.rollouts = rollouts.get();
  inputs.train = std::move(rollouts);
  return inputs;
}

}  // namespace weft
