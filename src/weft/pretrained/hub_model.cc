#include "weft/pretrained/hub_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "weft/checkpoint/weight_files.h"
#include "weft/config/words.h"
#include "weft/media/processor_files.h"
#include "weft/models/family.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/stored_tensors.h"

namespace weft {
namespace {

constexpr int64_t kMostConfigBytes = 16 << 20;

template <class Read>
auto ReadJsonFile(const Source& source, std::string_view file, const Read& read) {
  const std::string text = ReadFile(source.Get(file), kMostConfigBytes);
  try {
    return read(text);
  } catch (const Error& error) {
    Fail("cannot use the {} of {}: {}", file, source.name(), error.what());
  }
}

// Masks and frequencies that older versions of transformers saved, and what serves only the encoders.
bool IsHarmless(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != name.npos; };
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with("rotary_emb.inv_freq") ||
         std::ranges::any_of(Words("vision_tower.|multi_modal_projector.|.visual.|audio_tower."), has);
}

// A model saved without its head lacks the root, and one with images has a level more.
std::string UsualName(std::string name, const HubFormat& hub) {
  for (const auto& [usual, alias] : hub.name_aliases + Links{{"", "language_model."}}) {
    if (!usual.empty() && usual.ends_with(alias) && name.find(usual) != name.npos) continue;
    if (const size_t at = name.find(alias); at != name.npos) name.replace(at, alias.size(), usual);
  }
  return name == kHubHead || name.starts_with(fmt::format("{}.", hub.root)) ? name
                                                                            : fmt::format("{}.{}", hub.root, name);
}

class HubModel final : public Pretrained {
 public:
  explicit HubModel(const std::string& name)
      : source_(name), config_(ReadJsonFile(source_, "config.json", ReadHubConfig)), files_(source_) {
    stored_ = FindTensors(config_, {});
    FindFormOfExperts();
    int64_t least = 0;
    for (int64_t layer = 0; layer < CountLayers(config_) && least <= std::ssize(stored_); ++layer) {
      least += HasExperts(config_, layer) && form_ == HubExperts::Form::kApart ? config_.num_experts : 1;
    }
    Require(least <= std::ssize(stored_), "{} has {} tensors, too few for its config.json's {} layers{}", name,
            stored_.size(), CountLayers(config_), config_.num_experts > 1 ? " and their experts" : "");
    const WeightMap map = MapWeights(config_, config_, form_);
    Match(map, stored_);

    std::set<DType> dtypes;
    for (const auto& [usual, tensor] : map) {
      if (const auto dtype = stored_.at(usual).tensor.dtype; dtype && tensor.learned) dtypes.insert(*dtype);
    }
    config_.dtype = "float32";
    config_.weight_dtype = Name(dtypes.size() == 1 ? *dtypes.begin() : kF32);
    config_.max_target_length = ContextOf(config_);
    for (const std::string_view file : {"generation_config.json", "config.json"}) {
      if (config_.eos_token_ids.empty() && source_.Has(file)) {
        config_.eos_token_ids = ReadJsonFile(source_, file, ReadEosIds);
      }
    }
    if (config_.vision_encoder_block != "none") ReadProcessor(Sense::kVision);
    if (config_.vision_encoder_block == "qwen3_omni") ReadProcessor(Sense::kAudio);
  }

  std::string Describe() const override { return source_.name(); }
  const Config& config() const override { return config_; }

  std::optional<Tokenizer> LoadTokenizer() const override {
    if (!source_.Has("tokenizer.json") && !source_.Has("tokenizer.model")) return std::nullopt;
    return Tokenizer::Load(source_);
  }

  void LoadPieces(const Config& config, const NamedPieces& into) const override {
    for (const auto& [sense, fault] : processor_faults_) {
      Require(!Has(config, sense), "cannot prepare media for {}: {}. Without {} it serves for text", source_.name(),
              fault, sense == Sense::kVision ? "use_multimodal" : "use_audio");
    }
    const WeightMap map = MapWeights(config, config, form_);
    const auto stored = FindTensors(config, map);
    Match(map, stored);
    ThreadPool pool;
    for (const auto& [name, tensor] : map) tensor.Import(stored.at(name).tensor.read, into, pool);
  }

 private:
  struct Stored {
    std::string name;  // In the files.
    FileTensor tensor;
  };

  // A fault waits until the encoder is wanted.
  void ReadProcessor(Sense sense) {
    try {
      config_ = WithProcessorKeys(config_, source_, sense);
    } catch (const Error& error) {
      processor_faults_[sense] = error.what();
    }
  }

  // Those that the config has a use for.
  std::map<std::string, Stored> FindTensors(const Config& config, const WeightMap& map) const {
    std::map<std::string, Stored> found;
    const HubFormat& hub = HubFormatOf(config_);
    const auto wanted = [&](const std::string& name) {
      const std::string usual = UsualName(name, hub);
      return map.contains(usual) || (!IsHarmless(usual) && (hub.skips == nullptr || !hub.skips(config, usual)));
    };
    const HubQuantization quantization = ReadJsonFile(source_, "config.json", ReadQuantization);
    try {
      for (auto& [name, tensor] : StoredTensors(files_, quantization, wanted)) {
        const std::string usual = UsualName(name, hub);
        Require(found.emplace(usual, Stored{name, std::move(tensor)}).second, "tensor '{}' has two names", usual);
      }
    } catch (const Error& error) {
      Fail("cannot use the weights of {}: {}", source_.name(), error.what());
    }
    return found;
  }

  // Versions of transformers have fused them either way round, and the two shapes together tell which.
  void FindFormOfExperts() {
    using enum HubExperts::Form;
    for (const auto& [name, stored] : stored_) {
      const Shape& shape = stored.tensor.shape;
      const bool gate_up = name.ends_with(".gate_up_proj");
      if (shape.size() != 3 || (!gate_up && !name.ends_with(".down_proj")) || form_ == kInputsFirst) continue;
      form_ = shape[1] == (gate_up ? 2 * config_.moe_mlp_dim : config_.emb_dim) ? kOutputsFirst : kInputsFirst;
    }
  }

  void Match(const WeightMap& map, const std::map<std::string, Stored>& all) const {
    Strings faults;
    for (const auto& [name, tensor] : map) {
      const auto found = all.find(name);
      const std::string wanted = fmt::format("[{}]", fmt::join(tensor.shape(), ", "));
      if (found == all.end()) {
        faults.push_back(fmt::format("tensor '{}' of shape {} is missing", name, wanted));
      } else if (const Stored& stored = found->second; stored.tensor.shape != tensor.shape()) {
        faults.push_back(
            fmt::format("tensor '{}' is {}, and should be {}", stored.name, stored.tensor.description, wanted));
      }
    }
    for (const auto& [name, stored] : all) {
      if (map.contains(name)) continue;
      if (name != kHubHead) {
        faults.push_back(fmt::format("tensor '{}' is extra", stored.name));
      } else if (!RepeatsTable(stored.name)) {
        faults.push_back(
            fmt::format("tensor '{}' differs from the embedding, but tie_word_embeddings is true", stored.name));
      }
    }
    Require(faults.empty(), "the weights of {} do not fit the model:\n  {}", source_.name(), ListFaults(faults));
  }

  bool RepeatsTable(const std::string& head) const {
    const HubFormat& hub = HubFormatOf(config_);
    const auto link = std::ranges::find(hub.outer_modules, "token_embedder", &Link::ours);
    const auto table = stored_.find(fmt::format("{}.{}.weight", hub.root, link->theirs));
    if (table == stored_.end()) return false;
    const WeightFiles::Entry& entry = files_.entries().at(head);
    return entry.Describe() == files_.entries().at(table->second.name).Describe() &&
           std::memcmp(files_.Map(head).get(), files_.Map(table->second.name).get(), entry.bytes) == 0;
  }

  Source source_;
  Config config_;  // Before the weights, so that a model that is refused is not downloaded.
  WeightFiles files_;
  std::map<std::string, Stored> stored_;  // By their usual names.
  HubExperts::Form form_ = HubExperts::Form::kApart;
  std::map<Sense, std::string> processor_faults_;
};

}  // namespace

std::unique_ptr<Pretrained> OpenHubModel(const std::string& source) { return std::make_unique<HubModel>(source); }

}  // namespace weft
