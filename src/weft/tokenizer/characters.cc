#include "weft/tokenizer/characters.h"

#include <algorithm>
#include <utility>

#include "weft/tokenizer/unicode.h"

namespace weft {
namespace {

constexpr int32_t kNoId = -1;

// The bytes of one character as a number, which is quicker to hash.
int32_t Pack(std::string_view character) {
  uint32_t packed = 0;
  for (const uint8_t byte : character) packed = packed << 8 | byte;
  return static_cast<int32_t>(packed);
}

uint64_t KeyOf(std::string_view character) { return PairKey(0, Pack(character)); }

}  // namespace

std::optional<uint8_t> FallbackByte(std::string_view token) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') return std::nullopt;
  const size_t high = kDigits.find(token[3]);
  const size_t low = kDigits.find(token[4]);
  return std::max(high, low) < kDigits.size() ? std::optional<uint8_t>(high * 16 + low) : std::nullopt;
}

Characters::Characters(std::span<const std::string> tokens, std::span<const Merge> merges, Fallback fallback)
    : fallback_(fallback), byte_ids_(256, kNoId) {
  for (int32_t id = 0; id < std::ssize(tokens); ++id) {
    const std::string_view token = tokens[id];
    if (!token.empty() && CharacterAt(token, 0) == token) ids_[KeyOf(token)] = id;
    if (const auto byte = FallbackByte(token); byte && fallback.bytes) byte_ids_[*byte] = id;
  }
  can_split_ = fallback.unk || std::ranges::count(byte_ids_, kNoId) == 0;
  const auto is_fallback = [&](int32_t id) { return id == fallback.unk || FallbackByte(tokens[id]); };
  for (const Merge& merge : merges) {
    const std::string_view left = tokens[merge.left];
    const std::string_view last = left.substr(CharacterStart(left, left.size() - 1));
    joins_[PairKey(Pack(last), Pack(CharacterAt(tokens[merge.right], 0)))] = true;
    if (is_fallback(merge.left) || is_fallback(merge.right)) can_split_ = false;
  }
}

// As in Hugging Face's tokenizers, an `unk` waits for the next character that has a token.
void Characters::Spell(std::string_view word, std::vector<int32_t>& ids) const {
  int32_t waiting = kNoId;
  const auto flush = [&] {
    if (waiting != kNoId) ids.push_back(std::exchange(waiting, kNoId));
  };
  for (size_t at = 0; at < word.size();) {
    const std::string_view character = CharacterAt(word, at);
    at += character.size();
    if (const int32_t* id = ids_.Find(KeyOf(character))) {
      flush();
      ids.push_back(*id);
    } else if (std::ranges::all_of(character, [&](uint8_t byte) { return byte_ids_[byte] != kNoId; })) {
      for (const uint8_t byte : character) ids.push_back(byte_ids_[byte]);
    } else {
      if (!fallback_.fuse_unk) flush();
      waiting = fallback_.unk.value_or(kNoId);
    }
  }
  flush();
}

void Characters::SplitWords(std::string_view text, const EmitText& emit) const {
  size_t begin = 0;
  int32_t previous = 0;
  for (size_t at = 0; at < text.size() && can_split_;) {
    const std::string_view character = CharacterAt(text, at);
    // Only before a character that has a token, so that a run of unknown ones stays whole.
    if (at > 0 && !joins_.Find(PairKey(previous, Pack(character))) && ids_.Find(KeyOf(character))) {
      emit(text.substr(begin, at - begin));
      begin = at;
    }
    previous = Pack(character);
    at += character.size();
  }
  emit(text.substr(begin));
}

}  // namespace weft
