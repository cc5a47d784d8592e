#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "weft/base/array.h"
#include "weft/config/config.h"
#include "weft/tokenizer/tokenizer.h"

// A Hugging Face config.json, in both directions.
namespace weft {

// The model that the text describes, in transformers' form. Throws if it names a field that would change the result
// and is not implemented.
Config ReadHubConfig(std::string_view json);

// How a config.json says that its weights are stored.
struct HubQuantization {
  std::string method;  // Empty for floats.
  Shape block;         // With fp8, the rows and columns that share a scale.
};
HubQuantization ReadQuantization(std::string_view json);

// The eos_token_id of a config.json or a generation_config.json, if it has one.
Strings ReadEosIds(std::string_view json);

struct HubConfig {
  std::string config_json;
  std::string generation_config_json;
  Config model;  // What ReadHubConfig makes of the first, with the same encoders in use.
};

// For the same model in transformers' form, with weights in weight_dtype. Throws if transformers cannot express it,
// naming the keys. The tokenizer gives the ids of special tokens.
HubConfig WriteHubConfig(const Config& config, const Tokenizer* tokenizer = nullptr);

}  // namespace weft
