#pragma once

#include "weft/pretrained/json_fields.h"
#include "weft/tokenizer/tokenizer.h"

// The parts of a config.json that describe a model's encoders.
namespace weft {

// Sets their keys, but neither use_multimodal nor use_audio. `text` is the path of the text model's fields.
void ReadEncoders(const Json& file, std::string_view text, Config& config);

// The whole file, around the fields of the text model.
Json WithEncoders(const Config& config, Json text, const Tokenizer* tokenizer);

// Those of the encoders' keys that such a file decides.
Strings StoredEncoderKeys(const Config& config);

}  // namespace weft
