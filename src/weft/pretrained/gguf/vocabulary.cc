#include "weft/pretrained/gguf/vocabulary.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/chat/chat_template.h"
#include "weft/pretrained/pretrained.h"
#include "weft/tokenizer/added_tokens.h"
#include "weft/tokenizer/characters.h"
#include "weft/tokenizer/stages.h"

namespace weft::gguf {
namespace {

using Json = nlohmann::json;

enum TokenType : int32_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> what, Args&&... args) {
  Fail("llama.cpp would split text differently from this model's tokenizer, which has {}",
       fmt::format(what, std::forward<Args>(args)...));
}

// The steps in a form that can be compared. Only what bears on the ids is kept.
std::string Steps(Json step) {
  if (step.is_null()) return "";
  const std::string type = step["type"];
  if (type == "Sequence") {
    std::string steps;
    for (const Json& inner : step[step.contains("normalizers") ? "normalizers" : "pretokenizers"])
      steps += Steps(inner);
    return steps;
  }
  if (type == "ByteLevel") {
    return fmt::format("{}{}bytes;", step["add_prefix_space"] == true ? "space;" : "",
                       step.value("use_regex", true) ? "words;" : "");
  }
  if (type == "Digits") return step["individual_digits"] == true ? "digits;" : "numbers;";
  if (type == "Prepend") return fmt::format("prepend {};", step["prepend"].get<std::string>());
  if (type == "Metaspace") {
    const bool prepends = step.value("add_prefix_space", true) && step.value("prepend_scheme", "always") != "never";
    return fmt::format("{}replace   {};{}", prepends ? "lead;" : "", step["replacement"].get<std::string>(),
                       step.value("split", true) ? "cut;" : "");
  }
  if (type != "Replace" && type != "Split") return type + ";";
  const std::string pattern = step["pattern"].front();
  if (type == "Replace") return fmt::format("replace {} {};", pattern, step["content"].get<std::string>());
  const bool whole = step["behavior"] == "Isolated" || (step["behavior"] == "Removed" && step["invert"] == true);
  return fmt::format("{} {};", whole ? "split" : "cut", pattern);
}

// llama.cpp's name for a way to split words. One of them also takes a word that is a token as it is.
std::string_view NameOfSplit(const std::string& steps, bool ignore_merges) {
  const auto split = [](std::string_view numbers) {
    return fmt::format(
        R"(split (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|)"
        R"(\s*[\r\n]+|\s+(?!\S)|\s+;bytes;)",
        numbers);
  };
  if (steps == split(R"(\p{N}{1,3})")) return ignore_merges ? "llama-bpe" : "dbrx";
  if (ignore_merges) Refuse("ignore_merges with the steps `{}`", steps);
  if (steps == split(R"(\p{N})")) return "qwen2";
  if (steps == "words;bytes;") return "gpt-2";
  if (steps == "digits;words;bytes;") return "smollm";
  Refuse("the steps `{}`", steps);
}

std::string Joined(const Json& merge, std::string_view between) {
  if (merge.is_string()) return ReplaceAll(merge.get_ref<const std::string&>(), " ", between);
  return fmt::format("{}{}{}", merge[0].get_ref<const std::string&>(), between, merge[1].get_ref<const std::string&>());
}

void AddByteLevel(std::string steps, const Json& model, Fields& fields) {
  if (steps.starts_with("NFC;")) {
    steps.erase(0, 4);
    Log("warning: llama.cpp does not normalize text, so it gives other ids for text that is not in Unicode's form NFC");
  }
  Strings merges;
  for (const Json& merge : model["merges"]) merges.push_back(Joined(merge, " "));
  fields.Text("tokenizer.ggml.model", "gpt2");
  fields.Text("tokenizer.ggml.pre",
              NameOfSplit(steps, model.contains("ignore_merges") && model["ignore_merges"] == true));
  fields.List("tokenizer.ggml.merges", merges);
}

// llama.cpp merges as SentencePiece does, by a score for each token.
void AddSentencePiece(const std::string& steps, const Json& model, int64_t size, Fields& fields) {
  const bool leads = steps == "lead;replace   ▁;", prepends = steps == "prepend ▁;replace   ▁;";
  // Gemma's file cuts at spaces after it has replaced them.
  if (!leads && !prepends && steps != "replace   ▁;" && steps != "replace   ▁;cut  ;") Refuse("the steps `{}`", steps);
  if (leads) {
    Log("warning: unlike this tokenizer, llama.cpp adds a space before any text, even one that starts with a space or "
        "follows a special token");
  }
  const Json& merges = model["merges"];
  std::vector<float> scores(size, -1e9);
  for (int64_t i = std::ssize(merges) - 1; i >= 0; --i)
    scores[model["vocab"][Joined(merges[i], "")]] = static_cast<float>(-i);
  fields.Text("tokenizer.ggml.model", "llama");
  fields.Text("tokenizer.ggml.pre", "default");
  fields.Flag("tokenizer.ggml.add_space_prefix", leads || prepends);
  fields.List("tokenizer.ggml.scores", scores);
}

void AddTokens(const Tokenizer& tokenizer, const Json& model, bool byte_level, int64_t size, Fields& fields) {
  Strings tokens(size);
  std::vector<int32_t> types(size, kUnused);
  for (int64_t id = 0; id < size; ++id) tokens[id] = fmt::format("[PAD{}]", id);
  for (const auto& [spelling, id] : model["vocab"].get_ref<const Json::object_t&>()) {
    tokens[id] = spelling;
    types[id] = !byte_level && FallbackByte(spelling) ? kByte : kNormal;
  }
  if (!byte_level && (!model.value("byte_fallback", false) || std::ranges::count(types, kByte) != 256))
    Refuse("no token for some bytes");
  for (const AddedToken& token : tokenizer.added()) {
    if (token.lstrip || token.rstrip) Refuse("lstrip or rstrip on the token {}", token.content);
    // llama.cpp looks for added tokens before it replaces spaces.
    const bool spaced = !byte_level && !token.special && token.content.find("▁") != std::string::npos;
    if (spaced && !token.normalized && types[token.id] == kNormal) continue;
    tokens[token.id] = spaced ? ReplaceAll(token.content, "▁", " ") : token.content;
    types[token.id] = token.special ? kControl : kUserDefined;
    if (model.contains("unk_token") && model["unk_token"] == token.content) {
      types[token.id] = kUnknown;
      fields.Count("tokenizer.ggml.unknown_token_id", token.id);
    }
  }
  fields.List("tokenizer.ggml.tokens", tokens);
  fields.List("tokenizer.ggml.token_type", types);
}

void AddRoles(const Config& config, const Tokenizer& tokenizer, Fields& fields) {
  std::vector<int32_t> ends = EosIds(config, tokenizer);
  std::ranges::stable_partition(ends, [&](int32_t id) { return id == tokenizer.eos(); });
  Require(!ends.empty(), "llama.cpp needs a token that ends a text. Name one with eos_token_ids");
  constexpr std::array kEndRoles{"eos", "eot", "eom"};
  if (ends.size() > kEndRoles.size()) Log("warning: GGUF holds three of the {} tokens that end a text", ends.size());
  for (size_t i = 0; i < std::min(ends.size(), kEndRoles.size()); ++i) {
    fields.Count(fmt::format("tokenizer.ggml.{}_token_id", kEndRoles[i]), ends[i]);
  }
  fields.Count("tokenizer.ggml.bos_token_id", tokenizer.bos().value_or(tokenizer.named_bos().value_or(ends[0])));
  fields.Flag("tokenizer.ggml.add_bos_token", config.add_bos && tokenizer.bos());
  fields.Flag("tokenizer.ggml.add_eos_token", false);
}

}  // namespace

void AddVocabulary(const Config& config, const Tokenizer& tokenizer, Fields& fields) {
  Require(tokenizer.size() <= config.vocab_size, "llama.cpp cannot load a tokenizer of {} tokens with vocab_size={}",
          tokenizer.size(), config.vocab_size);
  Json root = Json::parse(tokenizer.json());
  const std::string steps = Steps(root["normalizer"]) + Steps(root["pre_tokenizer"]);
  const bool byte_level = steps.ends_with("bytes;");
  if (byte_level) {
    AddByteLevel(steps, root["model"], fields);
  } else {
    AddSentencePiece(steps, root["model"], config.vocab_size, fields);
  }
  AddTokens(tokenizer, root["model"], byte_level, config.vocab_size, fields);
  AddRoles(config, tokenizer, fields);
  if (const auto usual = FindChatTemplate(tokenizer, "default")) fields.Text("tokenizer.chat_template", *usual);
  if (const auto tools = FindChatTemplate(tokenizer, "tool_use"))
    fields.Text("tokenizer.chat_template.tool_use", *tools);
}

}  // namespace weft::gguf
