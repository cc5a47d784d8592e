#include "weft/tokenizer/tokenizer.h"

#include <xxhash.h>

#include <algorithm>
#include <utility>
#include <variant>

#include "weft/base/error.h"
#include "weft/base/text.h"
#include "weft/tokenizer/sentencepiece.h"
#include "weft/tokenizer/tiktoken.h"
#include "weft/tokenizer/tokenizer_json.h"
#include "weft/tokenizer/unicode.h"

namespace weft {
namespace {

constexpr int64_t kMostFileBytes = 256 << 20;
constexpr std::string_view kReplacement = "\xef\xbf\xbd";

Tokenizer LoadFile(const Path& file, const Source& folder) {
  const auto read = [&](std::string_view name) {
    const std::optional<Path> path = folder.Find(name);
    return path ? std::optional(ReadText(*path, kMostFileBytes)) : std::nullopt;
  };
  const auto read_rare = [&](std::string_view name) -> std::optional<std::string> {
    try {
      return read(name);
    } catch (const NotCached&) {
      return std::nullopt;  // Whatever filled the cache may never have asked for it.
    }
  };
  ChatTemplateFiles chat{.usual = read("chat_template.jinja")};
  if (chat.usual) {
    chat.tool_use = read_rare("additional_chat_templates/tool_use.jinja");
  } else {
    chat.processor_json = read_rare("chat_template.json");
  }
  const std::string config = FoldTokenizerConfig(read("tokenizer_config.json").value_or("{}"),
                                                 read("special_tokens_map.json").value_or("{}"), chat);
  std::string bytes = ReadFile(file, kMostFileBytes);
  Require(!bytes.starts_with("version https://git-lfs"), "it is a Git LFS pointer. Fetch the file with `git lfs pull`");
  if (!IsSentencePiece(bytes)) return Tokenizer::Parse(ReadText(file, kMostFileBytes), config);
  Require(!ParseTokenizerConfig(config).added.empty() || !folder.Has("added_tokens.json"),
          "added_tokens.json is not supported. Load and save the tokenizer with transformers, to get a tokenizer.json");
  return Tokenizer::Parse(std::move(bytes), config);
}

// A tokenizer.json for the model, whose BOS and EOS fill those that the config does not mention.
std::string Convert(RankedBpe bpe, TokenizerConfig& config) {
  if (!config.bos) config.bos = bpe.bos ? bpe.tokens[*bpe.bos].text : "";
  if (!config.eos) config.eos = bpe.eos ? bpe.tokens[*bpe.eos].text : "";
  bpe.adds_bos = config.adds_bos;
  bpe.adds_eos = config.adds_eos;
  bpe.leading_space &= config.leading_space;
  return ToTokenizerJson(bpe);
}

// The token that the config names for a role or, if it does not mention the role, the first with a usual name.
const AddedToken* FindRole(std::span<const AddedToken> tokens, const std::optional<std::string>& named,
                           std::initializer_list<std::string_view> usual_names) {
  const auto find = [&](std::string_view name) {
    const auto token = std::ranges::find(tokens, name, &AddedToken::content);
    return token == tokens.end() ? nullptr : &*token;
  };
  if (named) return find(*named);
  for (const std::string_view name : usual_names) {
    if (const AddedToken* token = find(name); token && token->special) return token;
  }
  return nullptr;
}

// The added tokens and the words that the model would see in the parts of one text.
auto WordsOf(const Pipeline& pipeline, std::initializer_list<std::string_view> texts) {
  std::vector<std::variant<int32_t, std::string>> words;
  for (const std::string_view text : texts) {
    pipeline.Split(
        text, Place::kMidText, [&](int32_t id) { words.emplace_back(id); },
        [&](std::string_view word) { words.emplace_back(std::string(word)); });
  }
  return words;
}

}  // namespace

struct Tokenizer::Parts {
  std::string json;
  std::string config_json;
  TokenizerJson parsed;
  std::optional<int32_t> named_bos;
  std::optional<int32_t> eos;
};

Tokenizer Tokenizer::Load(const Path& name) {
  if (Source::IsHub(name.native()) || Inspect(name).is_folder()) return Load(Source(name.native()));
  try {
    Require(Inspect(name).exists(), "there is no such file. Name a tokenizer's file, its folder, or hf://owner/name");
    return LoadFile(name, Source((IsUrl(name) ? name : absolute(name)).parent_path().native()));
  } catch (const Error& error) {
    Fail("cannot load the tokenizer {}: {}", name.string(), error.what());
  }
}

Tokenizer Tokenizer::Load(const Source& source) try {
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (const std::optional<Path> file = source.Find(name)) return LoadFile(*file, source);
  }
  Fail("it has neither a tokenizer.json nor a tokenizer.model");
} catch (const Error& error) {
  Fail("cannot load the tokenizer {}: {}", source.name(), error.what());
}

Tokenizer Tokenizer::Parse(std::string bytes, std::string_view config_json) {
  TokenizerConfig config = ParseTokenizerConfig(config_json);
  std::string json = IsSentencePiece(bytes) ? Convert(ParseSentencePiece(bytes), config)
                     : IsTiktoken(bytes)    ? Convert(ParseTiktoken(bytes), config)
                                            : std::move(bytes);
  TokenizerJson parsed = ParseTokenizerJson(json, config);
  const AddedToken* bos =
      FindRole(parsed.added, config.bos, {"<|begin_of_text|>", "<|startoftext|>", "<s>", "<bos>", "<|endoftext|>"});
  const AddedToken* eos = FindRole(parsed.added, config.eos, {"<|end_of_text|>", "<|endoftext|>", "</s>", "<eos>"});
  auto parts = std::make_shared<Parts>();
  parts->config_json = SavedTokenizerConfig(config_json, bos ? bos->content : "", eos ? eos->content : "");
  if (bos) parts->named_bos = bos->id;
  if (eos) parts->eos = eos->id;
  parts->json = std::move(json);
  parts->parsed = std::move(parsed);
  return Tokenizer(std::move(parts));
}

void Tokenizer::Save(const Path& folder) const {
  MakeFolder(folder);
  WriteFile(folder / "tokenizer_config.json", parts_->config_json);
  WriteFile(folder / "tokenizer.json", parts_->json);  // Last, so that it is never found without its config.
}

std::vector<int32_t> Tokenizer::Encode(std::string_view text, Place place) const {
  const size_t valid = ScanUtf8(text).valid;
  Require(valid == text.size(), "cannot tokenize invalid UTF-8 (at byte {} of the text). Convert it to UTF-8", valid);
  std::vector<int32_t> ids;
  ids.reserve(text.size() / 3 + 4);
  const Bpe& model = *parts_->parsed.pipeline.model;
  parts_->parsed.pipeline.Split(
      text, place, [&](int32_t id) { ids.push_back(id); }, [&](std::string_view word) { model.Encode(word, ids); });
  return ids;
}

std::vector<int32_t> Tokenizer::EncodeWithSpecialTokens(std::string_view text) const {
  std::vector<int32_t> ids = Encode(text);
  if (const std::optional<int32_t> first = bos()) ids.insert(ids.begin(), *first);
  ids.insert(ids.end(), parts_->parsed.last.begin(), parts_->parsed.last.end());
  return ids;
}

// The end of a run of letters and digits ends a word under the usual patterns, whatever came before. The pipeline
// itself then confirms it on the text around, which catches added tokens, prefix spaces and unusual patterns.
size_t Tokenizer::SafeCut(std::string_view text) const {
  constexpr size_t kContext = 512;
  constexpr int kMostTries = 64;
  int tries = 0;
  for (size_t cut = text.size() - std::min(text.size(), kContext + 1); cut > kContext && tries < kMostTries; --cut) {
    if (IsUtf8Continuation(text[cut]) || IsLetterMarkOrNumeral(text.substr(cut))) continue;
    if (!IsLetterMarkOrNumeral(text.substr(CharacterStart(text, cut - 1)))) continue;
    const size_t begin = CharacterStart(text, cut - kContext);
    const size_t end = CharacterStart(text, cut + kContext);
    if (WordsOf(parts_->parsed.pipeline, {text.substr(begin, cut - begin), text.substr(cut, end - cut)}) ==
        WordsOf(parts_->parsed.pipeline, {text.substr(begin, end - begin)})) {
      return cut;
    }
    ++tries;
  }
  return 0;
}

std::string Tokenizer::Decode(std::span<const int32_t> ids) const {
  StreamDecoder decoder(*this);
  std::string text;
  for (const int32_t id : ids) text += decoder.Push(id);
  return text + decoder.Finish();
}

std::string_view Tokenizer::Bytes(int32_t id) const {
  Require(id >= 0 && id < size(), "the tokenizer has no token {}: its ids are 0 to {}", id, size() - 1);
  return parts_->parsed.pipeline.bytes_of[id];
}

int64_t Tokenizer::size() const { return std::ssize(parts_->parsed.pipeline.bytes_of); }
std::optional<int32_t> Tokenizer::bos() const { return parts_->parsed.first; }
std::optional<int32_t> Tokenizer::named_bos() const { return parts_->named_bos; }
std::optional<int32_t> Tokenizer::eos() const { return parts_->eos; }
const std::string& Tokenizer::json() const { return parts_->json; }
const std::string& Tokenizer::config_json() const { return parts_->config_json; }
const std::vector<AddedToken>& Tokenizer::added() const { return parts_->parsed.added; }

Tokenizer Tokenizer::WithChatTemplate(const std::string& source) const {
  return Parse(json(), FoldTokenizerConfig(config_json(), "{}", {.usual = source}));
}

std::string Tokenizer::Fingerprint() const {
  std::string from_config = fmt::format("{}", eos().value_or(-1));
  for (const AddedToken& token : parts_->parsed.added) {
    from_config += fmt::format(" {:?} {:d}{:d}{:d}", token.content, token.lstrip, token.rstrip, token.normalized);
  }
  const uint64_t seed = XXH3_64bits(from_config.data(), from_config.size());
  return fmt::format("{:016x}", XXH3_64bits_withSeed(json().data(), json().size(), seed));
}

StreamDecoder::StreamDecoder(Tokenizer tokenizer, Place place)
    : tokenizer_(std::move(tokenizer)),
      strip_space_(place == Place::kStart && tokenizer_.parts_->parsed.pipeline.strips_leading_space) {}

std::string StreamDecoder::Push(int32_t id) {
  pending_ += tokenizer_.Bytes(id);
  if (!pending_.empty() && std::exchange(strip_space_, false) && pending_[0] == ' ') pending_.erase(0, 1);
  std::string text;
  while (true) {
    const auto [valid, invalid] = ScanUtf8(pending_);
    text.append(pending_, 0, valid);
    pending_.erase(0, valid + invalid);
    if (invalid == 0) return text;
    text += kReplacement;
  }
}

std::string StreamDecoder::Finish() { return std::string(std::exchange(pending_, {}).empty() ? "" : kReplacement); }

}  // namespace weft
