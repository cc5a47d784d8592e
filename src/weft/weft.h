#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/base/array.h"
#include "weft/base/error.h"

// Weft as a library: see docs/library.md. A fault is thrown as an Error, or as a UsageError if it is in the arguments.
// Callbacks run on the calling thread, and what they throw reaches the caller unchanged.
namespace weft {

// Runs `weft ARGS...`, prints its errors and returns its exit status. It is to be all that a program's main does.
int RunCommandLine(std::span<const std::string> args);
inline int RunCommandLine(int argc, char** argv) {
  return RunCommandLine(std::vector<std::string>(argv + 1, argv + argc));
}

// Gives the next record as a JSON object, such as {"text": "..."}, or nothing after the last.
using Records = std::function<std::optional<std::string>()>;

// What a model made of a prompt, in reinforcement learning.
struct Sample {
  std::string prompt;
  std::string completion;
  bool finished = false;  // By itself, and not at max_new_tokens.
  std::optional<std::string> answer;
  std::string record;    // All of the prompt's record, as JSON.
  std::string messages;  // With use_agentic_rollout: the turns so far and the replies between them, as a JSON list.
};

struct Reward {
  double value = 0;
  std::optional<bool> correct;  // If given, evaluations report an accuracy.
  std::string reply;  // With use_agentic_rollout, what the model is to answer next. As JSON: a text, or messages.
};

struct TrainOptions {
  std::string command = "train";  // Or sft, dpo, rl or distill.
  std::vector<std::string> args;  // That command's: [MODEL] [CONFIG.yml] [KEY=VALUE ...]

  // In place of train_files and eval_files. Each is read to its end before the first step.
  Records data;
  Records eval_data;

  // In place of reward_program: one for each sample.
  std::function<std::vector<Reward>(std::span<const Sample>)> reward;

  // Gets each record of metrics.jsonl, a step's or an evaluation's. If it returns false or throws, the run is saved and
  // stops. Under a launcher every process calls this, and only the first the three above.
  std::function<bool(int64_t step, const std::map<std::string, double>& metrics)> on_metrics;
};

struct TrainResult {
  std::filesystem::path folder;
  int64_t steps = 0;      // Taken so far, by this call and those that it resumed.
  bool finished = false;  // Otherwise on_metrics or a signal stopped it, and the same call goes on.
  int signal = 0;         // The one that stopped it. Train handles signals only until it returns.
};

// Starts or resumes a run. A process trains one at a time.
TrainResult Train(const TrainOptions& options);

struct GenerateOptions {
  int64_t max_new_tokens = 64;  // Generation also ends where the model's max_target_length does.
  double temperature = 0;       // 0 takes the likeliest token.
  int64_t top_k = 0;            // 0 for all.
  double top_p = 1;
  uint64_t seed = 0;
  std::vector<std::string> stop;
  bool chat = false;  // A prompt's text is a user's message, for the chat template; its ids are EncodeChat's.

  // Gets each prompt's new text as it is made, which may be none. If it returns false, all generation ends there.
  std::function<bool(size_t prompt, std::string_view text)> on_text;
};

struct Generation {
  std::string text;  // Without the prompt.
  std::vector<int32_t> tokens;
  std::vector<float> log_probs;  // Of those, before the temperature.
  bool finished = false;         // By an end-of-text token or a stop string.
};

// A trained model, for one thread at a time.
class Model {
 public:
  // `source` is a run's folder, a checkpoint, a Hugging Face folder or hf://owner/name. Each setting is KEY=VALUE.
  explicit Model(const std::string& source, std::span<const std::string> settings = {});
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  // Every key, with its value as YAML.
  std::map<std::string, std::string> Settings() const;

  // The ids that Generate would give the model for this text, with BOS if it takes one.
  std::vector<int32_t> Encode(std::string_view text) const;
  std::string Decode(std::span<const int32_t> tokens) const;

  // What the chat template makes of a JSON array of messages, up to the start of the next answer.
  std::string RenderChat(const std::string& messages) const;
  std::vector<int32_t> EncodeChat(const std::string& messages) const;

  // One for each prompt. They are computed together, and prompt i samples with seed + i.
  std::vector<Generation> Generate(std::span<const std::string> prompts, const GenerateOptions& options = {});
  std::vector<Generation> Generate(std::span<const std::vector<int32_t>> prompts, const GenerateOptions& options = {});

  // float32 [tokens, vocabulary]: row i scores the token after tokens[i].
  Array Logits(std::span<const int32_t> tokens);

  // A float32 copy of each, by MaxText's name. Layers are stacked on axis 0, and an adapter is merged.
  NamedArrays Weights() const;

  // As `weft export` does, in the format hf, orbax, gguf or peft.
  void Export(const std::filesystem::path& destination, std::string_view format = "hf") const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
