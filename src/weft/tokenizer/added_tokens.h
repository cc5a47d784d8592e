#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/flat_map.h"
#include "weft/tokenizer/stages.h"

namespace weft {

struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool lstrip = false;      // It swallows the white space before it.
  bool rstrip = false;      // And after it.
  bool normalized = false;  // It is looked for after the normalizers, not before.
  bool special = false;
  bool single_word = false;
};

using EmitId = std::function<void(int32_t)>;

// Tokens that are matched whole before the text is split: the leftmost first, and of those the longest.
class AddedTokens {
 public:
  void Add(AddedToken token);

  // Emits the tokens in `text`, and the text between them where it is not empty.
  void Split(std::string_view text, const EmitId& emit_id, const EmitText& emit_text) const;

 private:
  const AddedToken* LongestAt(std::string_view text) const;

  // A trie, since Gemma has thousands that start alike. Node 0 is the root.
  FlatMap<uint64_t, int32_t> children_;  // By node and byte.
  std::vector<std::optional<AddedToken>> nodes_{1};
  std::array<bool, 256> is_first_byte_{};
};

}  // namespace weft
