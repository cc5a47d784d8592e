#include "weft/pretrained/hub_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "weft/checkpoint/weight_files.h"
#include "weft/models/family.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/weight_map.h"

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

// Masks and frequencies that older versions of transformers saved, and what serves only images.
bool IsHarmless(std::string_view name) {
  return name.ends_with(".attn.bias") || name.ends_with(".attn.masked_bias") || name.ends_with("rotary_emb.inv_freq") ||
         name.find("vision_tower.") != name.npos || name.find("multi_modal_projector.") != name.npos;
}

// A model saved without its head lacks the root, and one with images has a level more.
std::string UsualName(std::string name, std::string_view root) {
  constexpr std::string_view kLevel = "language_model.";
  if (const size_t level = name.find(kLevel); level != name.npos) name.erase(level, kLevel.size());
  return name == kHubHead || name.starts_with(fmt::format("{}.", root)) ? name : fmt::format("{}.{}", root, name);
}

class HubModel final : public Pretrained {
 public:
  explicit HubModel(const std::string& name)
      : source_(name), config_(ReadJsonFile(source_, "config.json", ReadHubConfig)), files_(source_) {
    std::set<DType> dtypes;
    for (const auto& [stored, entry] : files_.entries()) {
      if (IsHarmless(stored)) continue;
      const std::string usual = UsualName(stored, FamilyOf(config_).hub.root);
      Require(stored_.emplace(usual, stored).second, "{} has tensor '{}' under two names", name, usual);
      Require(entry.dtype && IsFloat(*entry.dtype),
              "{} has tensor '{}' as {}, and Weft reads only floats of 16 or 32 bits", name, stored, entry.code);
      dtypes.insert(*entry.dtype);
    }
    Require(CountLayers(config_) <= std::ssize(stored_), "{} has {} tensors, too few for its config.json's {} layers",
            name, stored_.size(), CountLayers(config_));
    Match(MapWeights(config_, config_));

    config_.dtype = "float32";
    config_.weight_dtype = Name(dtypes.size() == 1 ? *dtypes.begin() : kF32);
    config_.max_target_length =
        config_.trainable_position_size > 0 ? config_.trainable_position_size : config_.max_position_embeddings;
    for (const std::string_view file : {"generation_config.json", "config.json"}) {
      if (config_.eos_token_ids.empty() && source_.Has(file)) {
        config_.eos_token_ids = ReadJsonFile(source_, file, ReadEosIds);
      }
    }
  }

  std::string Describe() const override { return source_.name(); }
  const Config& config() const override { return config_; }

  std::optional<Tokenizer> LoadTokenizer() const override {
    if (!source_.Has("tokenizer.json") && !source_.Has("tokenizer.model")) return std::nullopt;
    return Tokenizer::Load(source_);
  }

  void LoadPieces(const Config& config, const NamedPieces& into) const override {
    const WeightMap map = MapWeights(config, config);
    Match(map);
    ThreadPool pool;
    for (const auto& [name, tensor] : map) {
      const std::string& stored = stored_.at(name);
      const auto read = [&](const Shape& offset, const Shape& shape) {
        const Array box(*files_.entries().at(stored).dtype, shape);
        files_.ReadOverlap(stored, Shape(shape.size()), {box, offset});
        return box;
      };
      tensor.Import(read, into, pool);
    }
  }

 private:
  void Match(const WeightMap& map) const {
    Strings faults;
    for (const auto& [name, tensor] : map) {
      const auto found = stored_.find(name);
      const std::string wanted = fmt::format("[{}]", fmt::join(tensor.shape(), ", "));
      if (found == stored_.end()) {
        faults.push_back(fmt::format("tensor '{}' of shape {} is missing", name, wanted));
      } else if (const auto& entry = files_.entries().at(found->second); entry.shape != tensor.shape()) {
        faults.push_back(fmt::format("tensor '{}' is {}, and should be {}", found->second, entry.Describe(), wanted));
      }
    }
    for (const auto& [name, stored] : stored_) {
      if (map.contains(name)) continue;
      if (name != kHubHead) {
        faults.push_back(fmt::format("tensor '{}' is extra", stored));
      } else if (!RepeatsTable(stored)) {
        faults.push_back(
            fmt::format("tensor '{}' differs from the embedding, but tie_word_embeddings is true", stored));
      }
    }
    Require(faults.empty(), "the weights of {} do not fit the model:\n  {}", source_.name(), ListFaults(faults));
  }

  bool RepeatsTable(const std::string& head) const {
    const HubFormat& hub = FamilyOf(config_).hub;
    const auto link = std::ranges::find(hub.outer_modules, "token_embedder", &Link::ours);
    const auto table = stored_.find(fmt::format("{}.{}.weight", hub.root, link->theirs));
    if (table == stored_.end()) return false;
    const WeightFiles::Entry& entry = files_.entries().at(head);
    return entry.Describe() == files_.entries().at(table->second).Describe() &&
           std::memcmp(files_.Map(head).get(), files_.Map(table->second).get(), entry.bytes) == 0;
  }

  Source source_;
  Config config_;  // Before the weights, so that a model that is refused is not downloaded.
  WeightFiles files_;
  std::map<std::string, std::string> stored_;  // The files' name for each tensor.
};

}  // namespace

std::unique_ptr<Pretrained> OpenHubModel(const std::string& source) { return std::make_unique<HubModel>(source); }

}  // namespace weft
