#pragma once

#include <array>

#include "weft/config/config.h"
#include "weft/jinja/value.h"

// Where a record of post-training data has its images and its sounds. Arrays here have the images first.
namespace weft {

struct MediaColumns {
  Strings names;            // If there are none, this kind is not looked for.
  std::string placeholder;  // What a message's part of this kind becomes.
};

// Each item is a path, a data URL, or an object that has bytes or a path.
using MediaLists = std::array<jinja::List, 2>;

// The items of a cell, which has none, one, or a list.
jinja::List MediaInCell(const jinja::Value& cell, std::string_view name);

// The messages with a part of text for each image or sound. What such a part holds joins `found`, and None if it only
// stands for the next item of a column.
jinja::Value WithPlaceholders(const jinja::Value& messages, const std::array<MediaColumns, 2>& kinds,
                              MediaLists& found);

// An item's bytes, or else its path. Throws an Error if it is neither, or is a URL that would have to be fetched.
struct MediumSource {
  std::string bytes, path;
};
MediumSource SourceOf(const jinja::Value& item);

}  // namespace weft
