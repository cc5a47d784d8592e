#include "weft/inference/engine.h"

#include "weft/base/log.h"
#include "weft/cluster/cluster.h"
#include "weft/config/axis_rules.h"
#include "weft/config/keys.h"
#include "weft/hardware/open.h"
#include "weft/inference/paged_engine.h"
#include "weft/inference/split_engine.h"
#include "weft/models/checks.h"
#include "weft/pretrained/served.h"

namespace weft {
namespace {

bool CutsTheModel(const Config& c) {
  return c.ici_tensor_parallelism != 1 || c.ici_autoregressive_parallelism != 1 || c.dcn_tensor_parallelism != 1 ||
         c.dcn_autoregressive_parallelism != 1 || c.ici_expert_parallelism != 1 || c.dcn_expert_parallelism != 1;
}

// One device serves, unless the config asks for the model to be cut.
std::shared_ptr<Backend> OpenForServing(Config& c) {
  if (CutsTheModel(c)) return OpenBackend(c);
  Require<UsageError>(cluster::Size() == 1,
                      "{} processes were started, and nothing cuts the model. Set ici_tensor_parallelism or "
                      "ici_autoregressive_parallelism, or for experts ici_expert_parallelism",
                      cluster::Size());
  for (const AxisKeys& keys : MeshAxisKeys()) {
    if (c.*keys.ici > 1 || c.*keys.dcn > 1) Log("note: serving makes no use of the mesh's {} axis", keys.axis);
    c.*keys.ici = c.*keys.dcn = 1;
  }
  return OpenOneDevice(c);
}

// The devices that read prompts, and then those that generate. The config's mesh is that of each.
std::vector<std::shared_ptr<Backend>> OpenSlices(Config& c) {
  Require<UsageError>(cluster::Size() == 1, "inference_server={} needs one process that drives all the devices",
                      c.inference_server);
  if (c.devices == 0) c.devices = DevicesOfSlices(c);
  if (!CutsTheModel(c)) c.ici_tensor_parallelism = -1;
  const std::unique_ptr<Backend> all = OpenBackend(c);
  const auto [reading, generating] = SlicesOf(c, all->devices().count);
  std::vector<std::shared_ptr<Backend>> slices{all->Part(0, reading), all->Part(reading, generating)};
  c.slice_count = 1;
  return slices;
}

// A model in the host's memory.
struct HostModel {
  PlacedModel On(const std::shared_ptr<Backend>& backend) const { return {config, weights, backend, cache_dtype}; }

  Config config;
  NamedArrays weights;
  DType cache_dtype;
};

// Unless dtype is set, the CPU computes in float32, at which it is fastest, and keeps the cache in float16.
HostModel Load(Config config, const Pretrained& model, const Backend& backend) {
  const bool chosen = !config.IsSet("dtype") && !backend.compiles_slowly();
  if (chosen) config.dtype = Name(kF32);
  const NamedArrays weights = LoadServed(config, model, backend);
  return {AsLoaded(config, weights), weights, chosen ? kF16 : ParseDType(config.dtype)};
}

// The draft model is served as the config says, in all but what it is. It sees only the tokens of media.
HostModel LoadDraft(const Config& config, const Tokenizer& tokenizer, const Backend& backend) {
  const auto draft = Pretrained::Open(config.draft_model);
  const std::optional<Tokenizer> theirs = draft->LoadTokenizer();
  bool same = !theirs || theirs->size() == tokenizer.size();
  for (int32_t id = 0; theirs && same && id < tokenizer.size(); ++id) same = theirs->Bytes(id) == tokenizer.Bytes(id);
  Require<UsageError>(same, "draft_model: {} has another vocabulary than the model. Choose one of the same family",
                      draft->Describe());

  std::vector<std::string_view> keys{"weight_dtype", "logits_dot_in_fp32"};
  for (const std::string_view group : {"Model", "Quantization", "LoRA"}) {
    std::ranges::copy(KeysOfGroup(group), std::back_inserter(keys));
  }
  Config own = config;
  for (const std::string_view key : keys) own.set_keys.erase(std::string(key));
  if (draft->config().checkpoint_is_quantized) own.set_keys.erase("serve_weight_dtype");
  own.set_keys.erase("serve_embedding_dtype");
  own.checkpoint_is_quantized = false;
  own.save_quantized_params_path.clear();
  own.lora_input_adapters_path.clear();
  keys.emplace_back("dtype");
  Adopt(own, draft->config(), keys);
  try {
    CheckContext(own, own.max_target_length);
  } catch (const UsageError& error) {
    Fail<UsageError>("draft_model: {}", error.what());
  }
  return Load(own, *draft, backend);
}

}  // namespace

std::unique_ptr<Engine> OpenEngine(Config config, const Pretrained& model) {
  Tokenizer tokenizer = TokenizerFor(config, model);
  return OpenEngine(std::move(config), model, std::move(tokenizer));
}

std::unique_ptr<Engine> OpenEngine(Config config, const Pretrained& model, Tokenizer tokenizer) {
  const bool split = config.inference_server != "MaxtextInterleavedServer";
  for (const char* key : {"prefill_slice", "generate_slice"}) {
    if (!split && config.IsSet(key))
      Log("note: {} has no effect with inference_server={}", key, config.inference_server);
  }
  const auto backends = split ? OpenSlices(config) : std::vector{OpenForServing(config)};
  std::optional<HostModel> draft;
  if (!config.draft_model.empty()) draft = LoadDraft(config, tokenizer, *backends[0]);
  const HostModel loaded = Load(config, model, *backends[0]);
  const auto engine_on = [&](const std::shared_ptr<Backend>& backend) {
    return MakeEngine(tokenizer, loaded.On(backend), draft ? std::optional(draft->On(backend)) : std::nullopt,
                      model.adapters());
  };
  std::unique_ptr<Engine> engine = engine_on(backends.back());
  if (split) engine = MakeSplitEngine(engine_on(backends[0]), std::move(engine));
  Log("Decoding {} on {}", model.Describe(), backends.back()->Describe());
  if (split) Log("Reading prompts on {}", backends[0]->Describe());
  return engine;
}

EngineRequest RequestOf(const Config& c) {
  const std::string& strategy = c.decode_sampling_strategy;
  const SamplingOptions sampling{
      .temperature = strategy == "greedy" ? 0 : c.decode_sampling_temperature,
      .top_k = strategy == "topk" || strategy == "composite" ? c.decode_sampling_top_k : 0,
      .nucleus_p = strategy == "nucleus" || strategy == "composite" ? c.decode_sampling_nucleus_p : 1,
      .presence_penalty = c.decode_presence_penalty,
      .frequency_penalty = c.decode_frequency_penalty,
      .repetition_penalty = c.decode_repetition_penalty,
      .seed = static_cast<uint64_t>(c.decode_seed)};
  return {.max_tokens = c.max_new_tokens,
          .sampling = sampling,
          .stop_strings = c.decode_stop_strings,
          .log_probs = c.return_log_prob};
}

}  // namespace weft
