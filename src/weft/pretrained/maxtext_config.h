#pragma once

#include "weft/config/config.h"

namespace weft {

// A model as MaxText would be told of it.
struct MaxTextConfig {
  Config model;      // What the keys mean to Weft. Its weights may be in another form than those that it came from.
  Strings keys;      // For the command line of MaxText, or of Weft.
  std::string lost;  // The keys that MaxText 0.2.7 lacks or ignores in this model. If any, it computes something else.
};

MaxTextConfig WriteMaxTextConfig(const Config& config);

// Whether Weft knows how MaxText names and stacks this family's weights.
bool KnowsMaxTextsLayout(const Config& config);

}  // namespace weft
