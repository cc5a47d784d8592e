#pragma once

#include "weft/config/config.h"

namespace weft {

// A model as MaxText would be told of it.
struct MaxTextConfig {
  Config model;  // What the keys mean to Weft. Its weights may be in another form than those that it came from.
  Strings keys;  // For the command line of MaxText, or of Weft.
};

// Throws, naming the keys, if MaxText 0.2.7 would compute anything else.
MaxTextConfig WriteMaxTextConfig(const Config& config);

}  // namespace weft
