#include "weft/pretrained/encoder_config.h"

#include "weft/config/keys.h"
#include "weft/models/encoders/encoder.h"
#include "weft/models/family.h"

namespace weft {
namespace {

// The object that holds the text model's fields, and the encoders' beside them.
Json::json_pointer HolderOf(std::string_view text) {
  return Json::json_pointer(fmt::format("/{}", text)).parent_pointer();
}

// With the defaults, and with the rotation's timescale where older versions of transformers had it.
Json SectionOf(const Json& holder, const EncoderHub& hub) {
  Require(holder.at(hub.section).is_object(), "{} is not a JSON object", hub.section);
  Json section = Json::parse(hub.defaults);
  section.merge_patch(holder.at(hub.section));
  const Json::json_pointer theta("/rope_parameters/rope_theta");
  if (section.contains(theta)) section["rope_theta"] = section.at(theta);
  return section;
}

void ReadEncoder(Json holder, const EncoderHub& hub, Config& config) {
  const Json section = holder[hub.section] = SectionOf(holder, hub);
  const auto path = [&](std::string_view field) { return fmt::format("{}/{}", hub.section, field); };
  const Json fixed = Json::parse(hub.fixed);
  for (const auto& [field, value] : fixed.items()) {
    if (section.value(field, value) != value) Refuse(path(field), section[field]);
  }
  const Json implied = Json::parse(hub.implied);
  for (const auto& [key, value] : implied.items()) config.Choose(key, value.dump());
  for (const auto& [key, field] : hub.fields) {
    Require(section.contains(field), "it lacks {}", path(field));
    try {
      config.Choose(key, section[field].dump());
    } catch (const Error& error) {
      Fail("{} does not fit: {}", path(field), error.what());
    }
  }
  if (JsonFields fields(holder); hub.read != nullptr) hub.read(fields, config);
}

Json EncoderField(const Config& config, std::string_view key) {
  Json value = Json::parse(FindKey(key)->Get(config));
  if (!value.is_array()) return value;
  for (Json& item : value) item = Json::parse(item.get<std::string>(), nullptr, /*allow_exceptions=*/false);
  return value;
}

void WriteEncoder(const Config& config, const EncoderHub& hub, const Tokenizer* tokenizer, Json& holder) {
  Json& section = holder[hub.section] = Json::parse(hub.fixed);
  for (const auto& [key, field] : hub.fields) section[field] = EncoderField(config, key);
  for (const auto& [text, field] : hub.tokens) {
    const std::vector<int32_t> ids = tokenizer != nullptr ? tokenizer->Encode(text) : std::vector<int32_t>();
    if (ids.size() == 1) holder[field] = ids[0];
  }
  if (JsonFields fields(holder); hub.write != nullptr) hub.write(config, fields);
}

}  // namespace

void ReadEncoders(const Json& file, std::string_view text, Config& config) {
  if (text.empty() || !file.contains(HolderOf(text))) return;
  const Json& holder = file.at(HolderOf(text));
  const auto read = [&](const EncoderHub& hub) {
    const bool there = HasLink(hub.models, file.at("model_type").get<std::string>()) && holder.contains(hub.section) &&
                       !holder.at(hub.section).is_null();
    if (there) ReadEncoder(holder, hub, config);
    return there;
  };
  for (const MediaEncoder& tower : Towers()) {
    if (read(tower.hub)) config.vision_encoder_block = tower.block;
  }
  read(EncoderOf(config, Sense::kAudio).hub);
}

Json WithEncoders(const Config& config, Json text, const Tokenizer* tokenizer) {
  const auto& [type, path] = HubFormatOf(config).wrappers.at(0);
  const Links& models = EncoderOf(config, SensesOf(config).at(0)).hub.models;
  const auto model = std::ranges::find(models, type, &Link::ours);
  Require(model != models.end(), "it has no such encoder");
  Json file{{"model_type", type}, {"architectures", Json::array({model->theirs})}};
  for (const char* field : {"dtype", "torch_dtype", "eos_token_id"}) file[field] = text[field];
  if (type == "qwen3_omni_moe") file["enable_audio_output"] = false;

  Json& holder = file[HolderOf(path)];
  holder["tie_word_embeddings"] = text["tie_word_embeddings"];
  text.erase("architectures");
  holder["text_config"] = std::move(text);
  for (const Sense sense : SensesOf(config)) WriteEncoder(config, EncoderOf(config, sense).hub, tokenizer, holder);
  return file;
}

Strings StoredEncoderKeys(const Config& config) {
  Strings keys;
  for (const Sense sense : SensesOf(config)) {
    const EncoderHub& hub = EncoderOf(config, sense).hub;
    for (const Link& field : hub.fields) keys.emplace_back(field.ours);
    const Json implied = Json::parse(hub.implied);
    for (const auto& [key, value] : implied.items()) keys.push_back(key);
  }
  std::erase(keys, "image_size_for_vit");  // It has several spellings, and is always said.
  if (config.use_multimodal && config.vision_encoder_block == "qwen3_omni")
    keys.emplace_back("position_id_per_seconds");
  return keys;
}

}  // namespace weft
