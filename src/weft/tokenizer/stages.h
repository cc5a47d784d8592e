#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "weft/tokenizer/place.h"
#include "weft/tokenizer/regex.h"

namespace weft {

// The steps between a text and the words that the model sees. Each turns one piece of text into any number of pieces:
// a normalizer into one, a pre-tokenizer into several.
using EmitText = std::function<void(std::string_view)>;
using Stage = std::function<void(std::string_view text, Place place, const EmitText& emit)>;

// Passes `text` through the stages in turn.
void RunStages(std::span<const Stage> stages, std::string_view text, Place place, const EmitText& emit);

Stage NfcStage();

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to);
Stage ReplaceStage(std::string from, std::string to);

// Puts `prefix` before every piece.
Stage PrependStage(std::string prefix);

// Puts `space` before a piece that does not start with it: before any such piece, or only at the start of the text.
Stage LeadingSpaceStage(std::string space, bool only_at_start = false);

// Cuts before every match, or after it.
Stage CutStage(Regex regex, bool before);

// Cuts at both ends of every match.
Stage SplitStage(Regex regex, bool keep_matches = true, bool keep_gaps = true);

// Cuts at both ends of every run of numerals, or of every numeral.
Stage DigitsStage(bool individual);

// GPT-2's split into words, which the ByteLevel pre-tokenizer implies.
Stage WordStage();

}  // namespace weft
