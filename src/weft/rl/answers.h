#pragma once

#include <optional>
#include <string_view>

// Answers to problems of mathematics, as people and models write them.
namespace weft {

// What stands in the last \boxed{} between the last pair of tags, or else all that stands there. Without tags, the last
// \boxed{} of the text.
std::optional<std::string_view> FindAnswer(std::string_view text, std::string_view start_tag, std::string_view end_tag);

// Whether they are the same number, or else the same text but for spaces, case and markup. A number may be a fraction,
// and may have a unit. Sums are not worked out, or a model could answer with the question.
bool SameAnswer(std::string_view a, std::string_view b);

// Whether both are numbers, and the guess is within a tenth of the answer.
bool NearAnswer(std::string_view guess, std::string_view answer);

}  // namespace weft
