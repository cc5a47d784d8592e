#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/flat_map.h"
#include "weft/tokenizer/merge.h"
#include "weft/tokenizer/stages.h"

namespace weft {

// The symbols that BPE starts from in a vocabulary of characters, as SentencePiece's are.
class Characters {
 public:
  // What becomes of a character that has no token: its bytes, or else `unk`, or else nothing.
  struct Fallback {
    bool bytes = false;
    std::optional<int32_t> unk;
    bool fuse_unk = false;  // A run of them is one `unk`.
  };

  Characters(std::span<const std::string> tokens, std::span<const Merge> merges, Fallback fallback);

  // Appends the word's ids before any merge.
  void Spell(std::string_view word, std::vector<int32_t>& ids) const;

  // Cuts wherever no merge can cross, which changes no id. Without it a whole document would be one word.
  void SplitWords(std::string_view text, const EmitText& emit) const;

 private:
  Fallback fallback_;
  FlatMap<uint64_t, int32_t> ids_;
  std::vector<int32_t> byte_ids_;
  FlatMap<uint64_t, bool> joins_;  // The pairs of characters that meet in some merge.
  bool can_split_;                 // False if a merge can cross a character that has no token.
};

// The byte that a token such as <0x0A> stands for.
std::optional<uint8_t> FallbackByte(std::string_view token);

}  // namespace weft
