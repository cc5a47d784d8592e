#include "weft/tokenizer/tiktoken.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "weft/base/base64.h"
#include "weft/base/error.h"
#include "weft/base/log.h"

namespace weft {
namespace {

constexpr size_t kLlama3Tokens = 128000;
constexpr std::string_view kLlama3Words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|)"
    R"(\s+(?!\S)|\s+)";

// A line is a token in base 64, a space and its rank.
std::optional<RankedBpe::Token> ParseLine(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos || space == 0 || space % 4 != 0) return std::nullopt;
  auto bytes = FromBase64(line.substr(0, space));
  int32_t rank = 0;
  const auto [end, fault] = std::from_chars(line.data() + space + 1, line.data() + line.size(), rank);
  if (!bytes || fault != std::errc() || end != line.data() + line.size()) return std::nullopt;
  return RankedBpe::Token{std::move(*bytes), static_cast<double>(rank)};
}

void AddSpecialTokens(RankedBpe& bpe) {
  constexpr std::string_view kNames[256] = {"begin_of_text",   "end_of_text",   "", "",      "", "",
                                            "start_header_id", "end_header_id", "", "eot_id"};
  bpe.bos = static_cast<int32_t>(bpe.tokens.size());
  bpe.eos = *bpe.bos + 1;
  int reserved = 0;
  for (const std::string_view name : kNames) {
    bpe.tokens.push_back(
        {.text = name.empty() ? fmt::format("<|reserved_special_token_{}|>", reserved++) : fmt::format("<|{}|>", name),
         .kind = RankedBpe::Kind::kSpecial});
  }
}

}  // namespace

bool IsTiktoken(std::string_view text) { return ParseLine(text.substr(0, text.find('\n'))).has_value(); }

RankedBpe ParseTiktoken(std::string_view text) {
  RankedBpe bpe{.word_pattern = kLlama3Words};
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.empty()) continue;
    auto token = ParseLine(line);
    if (!token || token->rank != static_cast<double>(bpe.tokens.size())) {
      Fail("line {} of this tiktoken file should be a token in base 64, a space and {}", number, bpe.tokens.size());
    }
    bpe.tokens.push_back(std::move(*token));
  }
  const auto bytes = std::ranges::count(bpe.tokens, 1U, [](const auto& token) { return token.text.size(); });
  Require(bytes == 256, "a tiktoken file needs a token for each of the 256 bytes, and this has {}", bytes);
  if (bpe.tokens.size() != kLlama3Tokens) {
    Log("warning: this tiktoken file has {} tokens and Llama 3's has {}, but it gets Llama 3's split into words and "
        "special tokens. If it is another model's, name that model's tokenizer.json",
        bpe.tokens.size(), kLlama3Tokens);
  }
  AddSpecialTokens(bpe);
  return bpe;
}

}  // namespace weft
