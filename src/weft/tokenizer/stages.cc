#include "weft/tokenizer/stages.h"

#include <algorithm>
#include <utility>

#include "weft/base/text.h"
#include "weft/tokenizer/unicode.h"

namespace weft {

void RunStages(std::span<const Stage> stages, std::string_view text, Place place, const EmitText& emit) {
  if (stages.empty()) return emit(text);
  if (stages.size() == 1) return stages[0](text, place, emit);
  Place next = place;
  const auto rest = [&](std::string_view piece) {
    RunStages(stages.subspan(1), piece, std::exchange(next, Place::kAfterBreak), emit);
  };
  stages[0](text, place, std::cref(rest));  // By reference, so that nothing is allocated.
}

Stage NfcStage() {
  return [](std::string_view text, Place, const EmitText& emit) { emit(ToNfc(text)); };
}

std::string ReplaceAll(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  replaced += text;
  return replaced;
}

Stage ReplaceStage(std::string from, std::string to) {
  return [from = std::move(from), to = std::move(to)](std::string_view text, Place, const EmitText& emit) {
    emit(ReplaceAll(text, from, to));
  };
}

Stage PrependStage(std::string prefix) {
  return [prefix = std::move(prefix)](std::string_view text, Place place, const EmitText& emit) {
    place == Place::kMidText ? emit(text) : emit(prefix + std::string(text));
  };
}

Stage LeadingSpaceStage(std::string space, bool only_at_start) {
  return [=, space = std::move(space)](std::string_view text, Place place, const EmitText& emit) {
    const bool due = only_at_start ? place == Place::kStart : place != Place::kMidText;
    due && !text.starts_with(space) ? emit(space + std::string(text)) : emit(text);
  };
}

Stage CutStage(Regex regex, bool before) {
  return [=, regex = std::move(regex)](std::string_view text, Place, const EmitText& emit) {
    size_t done = 0;
    for (auto match = regex.Find(text, 0); match; match = regex.Find(text, match->end)) {
      const size_t cut = before ? match->begin : match->end;
      if (cut > done) emit(text.substr(done, cut - done));
      done = cut;
    }
    if (done < text.size()) emit(text.substr(done));
  };
}

Stage SplitStage(Regex regex, bool keep_matches, bool keep_gaps) {
  return [=, regex = std::move(regex)](std::string_view text, Place, const EmitText& emit) {
    for (size_t at = 0; at < text.size();) {
      const auto [begin, end] = regex.Find(text, at).value_or(Regex::Match{text.size(), text.size()});
      if (keep_gaps && begin > at) emit(text.substr(at, begin - at));
      if (keep_matches && end > begin) emit(text.substr(begin, end - begin));
      at = end;
    }
  };
}

// Not a pattern: Hugging Face's Digits follows a newer Unicode than its patterns do, as utf8proc does beside PCRE2.
Stage DigitsStage(bool individual) {
  return [=](std::string_view text, Place, const EmitText& emit) {
    size_t begin = 0;
    bool after_numeral = false;
    for (size_t at = 0; at < text.size(); ++at) {
      if (IsUtf8Continuation(text[at])) continue;
      const bool numeral = IsNumeral(text.substr(at));
      if (at > begin && (numeral != after_numeral || (numeral && individual))) {
        emit(text.substr(begin, at - begin));
        begin = at;
      }
      after_numeral = numeral;
    }
    if (begin < text.size()) emit(text.substr(begin));
  };
}

Stage WordStage() {
  return SplitStage(Regex(R"('(?:s|t|re|ve|m|ll|d)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"));
}

}  // namespace weft
