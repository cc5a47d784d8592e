#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tokenizer/added_tokens.h"
#include "weft/tokenizer/bpe.h"
#include "weft/tokenizer/stages.h"

namespace weft {

// What a tokenizer does to a text, in order, whatever kind of file described it.
struct Pipeline {
  AddedTokens raw_tokens;
  std::vector<Stage> normalizers;
  AddedTokens normalized_tokens;
  std::vector<Stage> pre_tokenizers;
  std::unique_ptr<const Bpe> model;
  std::vector<std::string> bytes_of;  // What each id decodes to.
  bool strips_leading_space = false;  // Decoding removes one from the start of a text.

  // Everything before the model: emits added tokens as ids, and the rest as words.
  void Split(std::string_view text, Place place, const EmitId& emit_id, const EmitText& emit_word) const {
    const EmitId emit_token = [&](int32_t id) {
      place = Place::kAfterBreak;
      emit_id(id);
    };
    raw_tokens.Split(text, emit_token, [&](std::string_view raw) {
      RunStages(normalizers, raw, place, [&](std::string_view normal) {
        normalized_tokens.Split(normal, emit_token,
                                [&](std::string_view piece) { RunStages(pre_tokenizers, piece, place, emit_word); });
      });
    });
  }
};

}  // namespace weft
