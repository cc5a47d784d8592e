#include "weft/models/family.h"

#include <algorithm>

#include "weft/config/keys.h"
#include "weft/config/words.h"

namespace weft {
namespace {

std::vector<Family>& FamilyTable() {
  // clang-format off
  static std::vector<Family> families = {
      DefaultFamily(),
      LlamaFamily(),
      MistralFamily(),
      Qwen2Family(),
      Qwen3Family(),
      GemmaFamily(),
      Gemma2Family(),
      Gemma3Family(),
      Gemma4Family(),
      Gemma4SmallFamily(),
      GptOssFamily(),
      Llama4Family(),
      Olmo3Family(),
      DeepSeekFamily(), DeepSeek4Family(),
      Gpt2Family(),
      Gpt3Family(),
      SpeedrunFamily(),
      MixtralFamily(),
      Qwen3MoeFamily(),
      Qwen3CustomMoeFamily(),
      Qwen3NextFamily(),
      Qwen35Family(),
      EnvyFamily(),
  };
  // clang-format on
  return families;
}

Strings ModelTypes(const Family& family) {
  Strings types;
  if (!family.hub.model_type.empty()) types.emplace_back(family.hub.model_type);
  for (const HubFormat& hub : family.other_hubs) types.emplace_back(hub.model_type);
  return types;
}

}  // namespace

void RegisterFamily(Family family) {
  Require<UsageError>(!family.block.empty() && family.block.find('|') == std::string::npos && family.layers != nullptr,
                      "a family needs a name for decoder_block, and its layers");
  for (const std::string_view key : Words(family.keys)) {
    Require<UsageError>(key.empty() || FindKey(key) != nullptr, "the family {} lists {}, which is no key", family.block,
                        key);
  }
  for (const Family& other : Families()) {
    Require<UsageError>(other.block != family.block, "there is already a decoder_block={}", family.block);
    for (const std::string& type : ModelTypes(family)) {
      Require<UsageError>(std::ranges::count(ModelTypes(other), type) == 0,
                          "the family {} would be exported as {}, which is {}'s model_type. Change or clear its hub",
                          family.block, type, other.block);
    }
  }
  AddChoice("decoder_block", family.block);
  FamilyTable().push_back(std::move(family));
}

std::span<const Family> Families() { return FamilyTable(); }

const Family& FamilyOf(const Config& c) {
  const auto found = std::ranges::find(Families(), c.decoder_block, &Family::block);
  Require(found != Families().end(), "decoder_block={} is not in the table of families", c.decoder_block);
  return *found;
}

const HubFormat& HubFormatOf(const Config& c) {
  const Family& family = FamilyOf(c);
  const auto fits = [&](const HubFormat& hub) { return hub.fits != nullptr && hub.fits(c); };
  const auto found = std::ranges::find_if(family.other_hubs, fits);
  return found != family.other_hubs.end() ? *found : family.hub;
}

LayerPlace UsualPlace(const Config& c, int64_t layer) {
  const Family& family = FamilyOf(c);
  if (family.cycle > 1 && family.endings.empty()) return PlaceInCycles(c, layer, CycleOf(c));
  return {"decoder/layers", layer / family.cycle};
}

LayerPlace PlaceInCycles(const Config& c, int64_t layer, int64_t cycle) {
  const bool whole_cycle = layer / cycle < c.num_decoder_layers / cycle;
  return {fmt::format("decoder/layers{}/layers_{}", whole_cycle ? "" : "_remainder", layer % cycle), layer / cycle};
}

int64_t CountLayers(const Config& c) {
  return c.num_decoder_layers * std::max<int64_t>(std::ssize(FamilyOf(c).endings), 1);
}

int64_t CycleOf(const Config& c) {
  const int64_t usual = FamilyOf(c).cycle;
  return usual > 1 && c.inhomogeneous_layer_cycle_interval > 1 ? c.inhomogeneous_layer_cycle_interval : usual;
}

bool Slides(const Config& c, int64_t layer) {
  return c.attention_type == "local_sliding" || c.attention_type == "compressed" || (layer + 1) % CycleOf(c) != 0;
}

}  // namespace weft
