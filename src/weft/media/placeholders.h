#pragma once

#include <span>
#include <string>
#include <string_view>

#include "weft/media/medium.h"

// Where media stand in a text. A placeholder is the config's, such as image_placeholder, or what the family's chat
// template writes. The nth placeholder of a kind stands for the nth medium of that kind.
namespace weft {

// 0 for a kind that the model does not take.
int64_t CountPlaceholders(const Config& config, std::string_view text, MediumKind kind);

// The text after a placeholder for each medium of a kind that it has none for.
std::string WithMediaFirst(const Config& config, std::string_view text, std::span<const Medium> media);

// The text with the family's run of tokens for each placeholder. `offsets` are places in the text, and move with it.
// Throws an Error if the placeholders of a kind are not as many as its media.
std::string ExpandPlaceholders(const Config& config, std::string_view text, std::span<const Medium> media,
                               std::span<size_t> offsets = {});

}  // namespace weft
