#include "weft/media/placeholders.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/media/family_tokens.h"

namespace weft {
namespace {

struct Placeholder {
  MediumKind kind;
  std::string text;
  size_t at = 0;
};

const std::string& PlaceholderKey(const Config& c, MediumKind kind) {
  if (kind == MediumKind::kImage) return c.image_placeholder;
  return kind == MediumKind::kVideo ? c.video_placeholder : c.audio_placeholder;
}

// The one to show a user, or to write for one.
std::string_view UsualPlaceholder(const Config& c, MediumKind kind) {
  return PlaceholderKey(c, kind).empty() ? FamilyTokensOf(c, kind).written : PlaceholderKey(c, kind);
}

// From the left, and the longest of those that start together.
std::vector<Placeholder> FindPlaceholders(const Config& c, std::string_view text) {
  std::vector<Placeholder> forms;
  for (const MediumKind kind : kMediumKinds) {
    const FamilyTokens tokens = FamilyTokensOf(c, kind);
    if (tokens.slot.empty()) continue;
    for (const std::string_view form : {UsualPlaceholder(c, kind), tokens.written}) {
      for (const std::string& whole : {std::string(form), fmt::format("{}{}{}", tokens.open, form, tokens.close)}) {
        forms.push_back({kind, whole, text.find(whole)});
      }
    }
  }
  std::vector<Placeholder> found;
  while (!forms.empty()) {
    const Placeholder first =
        std::ranges::min(forms, {}, [](const Placeholder& form) { return std::pair(form.at, -std::ssize(form.text)); });
    if (first.at == text.npos) break;
    found.push_back(first);
    const size_t end = first.at + first.text.size();
    for (Placeholder& form : forms) {
      if (form.at < end) form.at = text.find(form.text, end);
    }
  }
  return found;
}

}  // namespace

int64_t CountPlaceholders(const Config& c, std::string_view text, MediumKind kind) {
  return std::ranges::count(FindPlaceholders(c, text), kind, &Placeholder::kind);
}

std::string WithMediaFirst(const Config& c, std::string_view text, std::span<const Medium> media) {
  const std::vector<Placeholder> found = FindPlaceholders(c, text);
  std::string first;
  for (const Medium& medium : media) {
    if (std::ranges::count(found, medium.kind, &Placeholder::kind) == 0) first += UsualPlaceholder(c, medium.kind);
  }
  return first.append(text);
}

std::string ExpandPlaceholders(const Config& c, std::string_view text, std::span<const Medium> media,
                               std::span<size_t> offsets) {
  const std::vector<Placeholder> found = FindPlaceholders(c, text);
  for (const MediumKind kind : kMediumKinds) {
    const int64_t places = std::ranges::count(found, kind, &Placeholder::kind);
    const int64_t given = std::ranges::count(media, kind, &Medium::kind);
    Require(places == given, "the text has {} for {}. Write {} once for each", Counted(places, "placeholder"),
            Counted(given, kind == MediumKind::kAudio ? "sound" : NameOf(kind)), UsualPlaceholder(c, kind));
  }

  const std::vector<size_t> old_offsets(offsets.begin(), offsets.end());
  MediaByKind queue(media);
  std::string expanded;
  size_t done = 0;
  for (const Placeholder& placeholder : found) {
    expanded += text.substr(done, placeholder.at - done);
    expanded += Spell(c, *queue.Next(placeholder.kind));
    done = placeholder.at + placeholder.text.size();
    for (size_t i = 0; i < offsets.size(); ++i) {
      if (old_offsets[i] > placeholder.at) offsets[i] = expanded.size() + std::max(old_offsets[i], done) - done;
    }
  }
  return expanded.append(text.substr(done));
}

}  // namespace weft
