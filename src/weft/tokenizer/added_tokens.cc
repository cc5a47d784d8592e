#include "weft/tokenizer/added_tokens.h"

#include <utility>

namespace weft {
namespace {

size_t SkipSpaceForwards(std::string_view text, size_t at) {
  static const Regex visible(R"(\S)");
  const auto match = visible.Find(text, at);
  return match ? match->begin : text.size();
}

std::string_view WithoutTrailingSpace(std::string_view text) {
  static const Regex visible_run(R"(\S+)");
  size_t end = 0;
  while (const auto match = visible_run.Find(text, end)) end = match->end;
  return text.substr(0, end);
}

}  // namespace

void AddedTokens::Add(AddedToken token) {
  is_first_byte_[static_cast<uint8_t>(token.content[0])] = true;
  int32_t node = 0;
  for (const uint8_t byte : token.content) {
    int32_t& child = children_[PairKey(node, byte)];
    if (child == 0) {
      child = static_cast<int32_t>(nodes_.size());
      nodes_.emplace_back();
    }
    node = child;
  }
  nodes_[node] = std::move(token);
}

const AddedToken* AddedTokens::LongestAt(std::string_view text) const {
  const AddedToken* longest = nullptr;
  int32_t node = 0;
  for (const uint8_t byte : text) {
    const int32_t* child = children_.Find(PairKey(node, byte));
    if (!child) break;
    node = *child;
    if (const auto& token = nodes_[node]) longest = &*token;
  }
  return longest;
}

void AddedTokens::Split(std::string_view text, const EmitId& emit_id, const EmitText& emit_text) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const AddedToken* token = is_first_byte_[static_cast<uint8_t>(text[at])] ? LongestAt(text.substr(at)) : nullptr;
    if (!token) continue;
    std::string_view before = at > done ? text.substr(done, at - done) : "";
    if (token->lstrip) before = WithoutTrailingSpace(before);
    if (!before.empty()) emit_text(before);
    emit_id(token->id);
    at += token->content.size() - 1;
    done = token->rstrip ? SkipSpaceForwards(text, at + 1) : at + 1;
  }
  if (done < text.size()) emit_text(text.substr(done));
}

}  // namespace weft
