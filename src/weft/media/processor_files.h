#pragma once

#include "weft/config/media_shapes.h"
#include "weft/hub/source.h"
#include "weft/tokenizer/tokenizer.h"

// How a Hugging Face model says that its media are prepared: processor_config.json, or else preprocessor_config.json
// and video_preprocessor_config.json.
namespace weft {

// The model's config with the keys that those files give for one sense. Throws an Error that names a field that would
// change the result and is not implemented.
Config WithProcessorKeys(Config config, const Source& source, Sense sense);

// Together these write what AutoProcessor loads: processor_config.json, and the tokenizer with the names of its media's
// tokens.
void SaveProcessor(const Config& config, const Path& folder);
void SaveForProcessor(const Config& config, const Tokenizer& tokenizer, const Path& folder);

}  // namespace weft
