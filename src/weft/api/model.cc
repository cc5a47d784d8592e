#include "weft/api/company.h"
#include "weft/cli/export.h"
#include "weft/cli/model_arguments.h"
#include "weft/config/keys.h"
#include "weft/eval/scorer.h"
#include "weft/hardware/open.h"
#include "weft/inference/engine.h"
#include "weft/inference/generate.h"
#include "weft/inference/prompt.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/served.h"
#include "weft/weft.h"

namespace weft {
namespace {

ModelArguments OpenForCaller(const std::string& source, std::span<const std::string> settings) {
  JoinCompany();
  Config config = LoadConfig("decode", settings);
  for (const std::string_view key : KeysOfGroup("Decoding")) {
    Require<UsageError>(!config.IsSet(key) || key.ends_with("_penalty"),
                        "{} is not a setting of a model. Each call to generate takes its own options", key);
  }
  RequireNoMedia(config);
  Require<UsageError>(!source.empty(), "name the model: a run's folder, a Hugging Face folder or hf://owner/name");
  return OpenModel(source, std::move(config));
}

EngineRequest RequestFor(const Config& config, const GenerateOptions& options) {
  EngineRequest request = RequestOf(config);
  request.max_tokens = options.max_new_tokens;
  request.sampling.temperature = options.temperature;
  request.sampling.top_k = options.top_k;
  request.sampling.nucleus_p = options.top_p;
  request.sampling.tempered_nucleus = true;
  request.sampling.seed = options.seed;
  request.stop_strings = options.stop;
  request.log_probs = true;
  return request;
}

// However generation ends, the engine is left with no requests.
class Requests {
 public:
  explicit Requests(Engine& engine) : engine_(engine) {}
  ~Requests() {
    for (const auto& [number, index] : indices_) engine_.Cancel(number);
  }
  Requests(const Requests&) = delete;
  Requests& operator=(const Requests&) = delete;

  void Add(EngineRequest request) {
    const size_t index = indices_.size();
    indices_[engine_.Add(std::move(request))] = index;
  }
  size_t IndexOf(const EngineOutput& output) const { return indices_.at(output.request); }

 private:
  Engine& engine_;
  std::map<int64_t, size_t> indices_;
};

}  // namespace

// Each part is loaded when it is first needed.
struct Model::State : ModelArguments {
  const Tokenizer& Words() {
    if (!tokenizer) tokenizer = TokenizerFor(config, *model);
    return *tokenizer;
  }

  std::optional<Tokenizer> tokenizer;
  std::unique_ptr<Engine> engine;
  NamedArrays scored;  // The weights for Logits. The engine's are packed.
  std::unique_ptr<Backend> backend;
};

Model::Model(const std::string& source, std::span<const std::string> settings)
    : state_(std::make_unique<State>(State{OpenForCaller(source, settings)})) {}
Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

std::map<std::string, std::string> Model::Settings() const { return state_->config.Values(); }

std::vector<int32_t> Model::Encode(std::string_view text) const {
  std::vector<int32_t> ids = state_->Words().Encode(text);
  if (const auto start = StartOfPrompt(state_->config, state_->Words(), ids)) ids.insert(ids.begin(), *start);
  return ids;
}

std::string Model::Decode(std::span<const int32_t> tokens) const { return state_->Words().Decode(tokens); }

std::string Model::RenderChat(const std::string& messages) const {
  return ChatTemplate(state_->Words(), state_->config).Render({messages}).text;
}

std::vector<int32_t> Model::EncodeChat(const std::string& messages) const {
  return state_->Words().Encode(RenderChat(messages));
}

std::vector<Generation> Model::Generate(std::span<const std::string> prompts, const GenerateOptions& options) {
  const auto chat = options.chat ? std::optional(ChatTemplate(state_->Words(), state_->config)) : std::nullopt;
  std::vector<std::vector<int32_t>> ids;
  for (const std::string& prompt : prompts) {
    ids.push_back(chat ? state_->Words().Encode(AsChat(state_->config, *chat, prompt)) : Encode(prompt));
  }
  return Generate(ids, options);
}

std::vector<Generation> Model::Generate(std::span<const std::vector<int32_t>> prompts, const GenerateOptions& options) {
  if (!state_->engine) state_->engine = OpenEngine(state_->config, *state_->model, state_->Words());
  Engine& engine = *state_->engine;
  Requests requests(engine);
  EngineRequest request = RequestFor(state_->config, options);
  const std::vector<int32_t> no_text = Encode("");
  for (const std::vector<int32_t>& prompt : prompts) {
    request.prompt = prompt;
    request.place = options.chat || prompt == no_text ? Place::kStart : Place::kMidText;
    requests.Add(request);
    ++request.sampling.seed;
  }

  std::vector<Generation> results(prompts.size());
  for (bool go_on = true; go_on && !engine.idle();) {
    for (const EngineOutput& output : engine.Step()) {
      Require(output.finish != Finish::kError, "{}", output.error);
      Generation& result = results[requests.IndexOf(output)];
      result.text += output.text;
      for (const ScoredToken& token : output.tokens) {
        result.tokens.push_back(token.id);
        result.log_probs.push_back(token.log_prob);
      }
      result.finished = output.finish == Finish::kStopToken || output.finish == Finish::kStopString;
      go_on = go_on && (!options.on_text || options.on_text(requests.IndexOf(output), output.text));
    }
  }
  return results;
}

Array Model::Logits(std::span<const int32_t> tokens) {
  Config config = state_->config;
  if (!config.IsSet("dtype")) config.Choose("dtype", "float32");
  if (!state_->backend) {
    state_->scored = LoadScored(config, *state_->model);
    state_->backend = OpenOneDevice(config);
  }
  return LogitsOf(AsLoaded(config, state_->scored), state_->scored, *state_->backend, tokens);
}

NamedArrays Model::Weights() const {
  Config config = state_->config;
  config.weight_dtype = Name(kF32);
  NamedArrays weights = LoadAsStored(config, *state_->model);
  for (auto& [name, array] : weights) {
    if (array.dtype() != kF32) array = array.As(kF32);
  }
  return weights;
}

void Model::Export(const Path& destination, std::string_view format) const {
  ExportAs(format, state_->config, *state_->model, destination);
}

}  // namespace weft
