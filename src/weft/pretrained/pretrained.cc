#include "weft/pretrained/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/checkpoint/orbax/folder.h"
#include "weft/checkpoint/recover.h"
#include "weft/config/derived.h"
#include "weft/config/keys.h"
#include "weft/config/media_shapes.h"
#include "weft/hub/source.h"
#include "weft/models/checks.h"
#include "weft/models/encoders/encode.h"
#include "weft/models/model.h"
#include "weft/pretrained/hub_model.h"
#include "weft/pretrained/orbax_model.h"
#include "weft/pretrained/peft.h"
#include "weft/pretrained/with_adapters.h"

namespace weft {
namespace {

class Checkpoint final : public Pretrained {
 public:
  explicit Checkpoint(Path folder)
      : folder_(std::move(folder)), config_(ConfigFromValues(ReadManifest(folder_).config)) {}

  std::string Describe() const override { return folder_.string(); }
  const Config& config() const override { return config_; }

  std::optional<Tokenizer> LoadTokenizer() const override {
    VerifyExtras(folder_);
    return Inspect(folder_ / "tokenizer.json").exists() ? std::optional(Tokenizer::Load(folder_)) : std::nullopt;
  }

  void LoadPieces(const Config& config, const NamedPieces& into) const override {
    Require<UsageError>(config.checkpoint_is_quantized || !config_.checkpoint_is_quantized,
                        "{} is from save_quantized_params_path, and can only be served or scored. Name the weights "
                        "that it was made from",
                        Describe());
    NamedPieces all = into;
    if (HasEncoders(config_)) {  // An encoder that is not wanted has no pieces.
      for (const Weight& weight : ModelWeights(config_)) {
        if (IsOfEncoder(weight.name))
          all.try_emplace(weight.name, Pieces{.dtype = weight.parameter.dtype(), .shape = weight.parameter.shape()});
      }
    }
    LoadParams(folder_, all);
  }

 private:
  Path folder_;
  Config config_;
};

std::unique_ptr<Pretrained> OpenStored(const std::string& source, const Config& given) {
  if (Source::IsHub(source) || Inspect(Path(source) / "config.json").exists()) return OpenHubModel(source);
  Require<UsageError>(given.source_checkpoint_layout == "orbax" || source != given.load_parameters_path,
                      "source_checkpoint_layout={} reads a Hugging Face model, and {} has no config.json",
                      given.source_checkpoint_layout, source);
  if (const std::optional<Path> tree = orbax::FindTree(source)) {
    Require<UsageError>(
        !given.checkpoint_is_quantized,
        "Weft does not read MaxText's quantized checkpoints. Name the float one, and set serve_weight_dtype");
    return OpenOrbaxModel(*tree, given);
  }
  return std::make_unique<Checkpoint>(FindCheckpoint(source));
}

}  // namespace

std::unique_ptr<Pretrained> Pretrained::Open(const std::string& source, const Config& given) {
  if (Source::IsHub(source) || Inspect(Path(source) / "config.json").exists() || !IsPeftFolder(source)) {
    return WithAdapters(OpenStored(source, given), source, given);
  }
  Require<UsageError>(given.hf_lora_adapter_path.empty(), "{} is an adapter too. Name its base model", source);
  Config with_adapter = given;
  with_adapter.hf_lora_adapter_path = source;
  return Open(BaseOfPeft(source), with_adapter);
}

std::unique_ptr<Pretrained> Pretrained::OpenCheckpoint(const Path& folder) {
  return std::make_unique<Checkpoint>(folder);
}

void Adopt(Config& config, const Config& from, const std::vector<std::string_view>& keys) {
  const auto values = from.Values();
  const auto own = config.Values();
  for (const std::string_view key : keys) {
    const std::string& value = values.at(std::string(key));
    if (!config.IsSet(key) && value != own.at(std::string(key))) config.Choose(key, value);
  }
}

void AdoptAdapters(Config& config, const Config& from) {
  Adopt(config, from,
        {"lora_frozen_rank", "lora_frozen_modules", "lora_base_model", "lora_weight_qtype", "lora_tile_size"});
  if (from.lora_rank > 0) Adopt(config, from, {"lora_rank", "lora_alpha", "lora_module_path"});
}

void AdoptModel(Config& config, const Config& from) {
  if (config.lora_rank > 0 || from.lora_rank > 0) {
    AdoptAdapters(config, from);
    Adopt(config, from, {"weight_dtype"});  // Frozen weights gain nothing from more bits.
  }
  Adopt(config, from, KeysOfGroup("Model"));
  if (config.vision_encoder_block == "qwen3_omni" && !HasEncoders(from)) {
    // transformers has both encoders or neither, so a model with one could not be exported.
    Config both = config;
    both.use_multimodal = both.use_audio = HasEncoders(config);
    Adopt(config, both, {"use_multimodal", "use_audio"});
  }
  Adopt(config, from, {"weight_sparsity_n", "weight_sparsity_m"});  // The weights that were pruned are stored too.
  for (const std::string_view name : KeysOfGroup("Model")) {
    const std::string ours = FindKey(name)->Get(config);
    const std::string theirs = FindKey(name)->Get(from);
    if (ours == theirs || name == "use_multimodal" || name == "use_audio") continue;
    if (std::ranges::count(ImageSizeKeys(), name) > 0) continue;
    const std::string change = fmt::format("{} is {}, but the weights were trained with {}", name, ours, theirs);
    Require<UsageError>(name != "decoder_block" && name != "weight_form", "{}. Leave it unset", change);
    Log("warning: {}", change);
  }
  CheckDerived(config, /*devices_known=*/false);
}

std::string ListFaults(Strings faults) {
  constexpr size_t kMostShown = 8;
  if (const size_t count = faults.size(); count > kMostShown) {
    faults.resize(kMostShown);
    faults.push_back(fmt::format("and {} more", count - kMostShown));
  }
  return fmt::format("{}", fmt::join(faults, "\n  "));
}

Tokenizer TokenizerFor(const Config& config, const Pretrained& pretrained) {
  const std::optional<Tokenizer> theirs = pretrained.LoadTokenizer();
  if (config.tokenizer_path.empty()) {
    if (theirs) return *theirs;
    Fail<UsageError>("{} has no tokenizer. Set tokenizer_path to the one that its weights were trained with",
                     pretrained.Describe());
  }
  Tokenizer named = Tokenizer::Load(config.tokenizer_path);
  Require<UsageError>(!theirs || theirs->Fingerprint() == named.Fingerprint(),
                      "tokenizer_path={} is not the tokenizer that {} was trained with. Leave it unset to use that one",
                      config.tokenizer_path, pretrained.Describe());
  return named;
}

int64_t ContextOf(const Config& config) {
  const int64_t limit = LongestContext(config);
  return limit < INT32_MAX ? limit : config.max_target_length;
}

std::vector<int32_t> EosIds(const Config& config, const Tokenizer& tokenizer) {
  std::vector<int32_t> ids;
  for (const std::string& id : config.eos_token_ids) ids.push_back(std::stoi(id));
  const std::optional<int32_t> eos = tokenizer.eos();
  if (eos && std::ranges::count(ids, *eos) == 0) ids.push_back(*eos);
  return ids;
}

}  // namespace weft
