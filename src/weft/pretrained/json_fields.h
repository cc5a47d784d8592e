#pragma once

#include <nlohmann/json.hpp>
#include <ranges>

#include "weft/base/error.h"
#include "weft/config/words.h"
#include "weft/models/hub_format.h"

// What reading and writing a config.json share. Only they include it.
namespace weft {

using Json = nlohmann::json;

[[noreturn]] inline void Refuse(std::string_view field, const Json& value) {
  Fail("{} is {:.200}, which Weft does not implement", field, value.dump());
}

// Whether a key's field may be absent or null: it then means none, or follows from the width.
inline bool IsOptional(const HubFormat& hub, std::string_view key) {
  return Contains("base_num_kv_heads|head_dim|sliding_window_size|attn_logits_soft_cap|final_logits_soft_cap", key) ||
         Contains(hub.optional, key);
}

class JsonFields final : public HubFields {
 public:
  explicit JsonFields(Json& json) : json_(json) {}

  std::string Get(std::string_view field) const override { return At(field).dump(); }

  Strings Items(std::string_view field) const override {
    const Json list = At(field);
    if (!list.is_null() && !list.is_array()) Refuse(field);
    Strings items;
    for (const Json& item : list) items.push_back(item.dump());
    return items;
  }

  double Number(std::string_view field) const override {
    Require(!At(field).is_null(), "it lacks {}", field);
    if (!At(field).is_number()) Refuse(field);
    return At(field).get<double>();
  }

  void Set(std::string_view field, std::string_view value) override {
    Json* place = &json_;
    for (const auto step : std::views::split(field, '/')) {
      if (!place->is_null() && !place->is_object()) weft::Refuse(field, *place);
      place = &(*place)[std::string(step.begin(), step.end())];
    }
    *place = Json::parse(value);
  }

  void Erase(std::string_view field) override {
    const Json::json_pointer path = PathOf(field);
    if (json_.contains(path)) json_[path.parent_pointer()].erase(path.back());
  }

  [[noreturn]] void Refuse(std::string_view field) const override { weft::Refuse(field, At(field)); }

 private:
  static Json::json_pointer PathOf(std::string_view field) { return Json::json_pointer(fmt::format("/{}", field)); }
  Json At(std::string_view field) const { return json_.contains(PathOf(field)) ? json_.at(PathOf(field)) : Json(); }

  Json& json_;
};

}  // namespace weft
