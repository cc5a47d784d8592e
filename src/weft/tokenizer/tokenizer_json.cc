#include "weft/tokenizer/tokenizer_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>
#include <utility>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"
#include "weft/tokenizer/byte_alphabet.h"

namespace weft {
namespace {

using Json = nlohmann::json;
using Vocabulary = FlatMap<std::string_view, int32_t>;  // By spelling, which points into the JSON.

constexpr int64_t kMostTokens = 1 << 22;

template <class... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> what, Args&&... args) {
  Fail("{} is not supported. Use a BPE tokenizer without it, such as one from `weft tokenizer train`",
       fmt::format(what, std::forward<Args>(args)...));
}

// Null if it is absent.
const Json& Field(const Json& object, const char* name) {
  static const Json absent;
  return object.contains(name) ? object[name] : absent;
}

bool IsOn(const Json& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  return !value.is_null() && value != false && value != 0;
}

int32_t IdOf(const Json& value) {
  if (!value.is_number_unsigned() || value >= kMostTokens) {
    Fail("{} is not a token id: ids are whole numbers below {}", value.dump(), kMostTokens);
  }
  return value;
}

// Parsing does not recurse, but copying and printing do.
// The steps of a component in order, without the Sequences that hold them under `list`.
void Flatten(const Json& component, const char* list, std::vector<Json>& steps) {
  if (component.is_null()) return;
  if (component.at("type") != "Sequence") return steps.push_back(component);
  for (const Json& step : component.at(list)) Flatten(step, list, steps);
}

std::vector<Json> StepsOf(const Json& root, const char* component, const char* list) {
  std::vector<Json> steps;
  Flatten(Field(root, component), list, steps);
  return steps;
}

std::string TextOf(const Json& step, const char* name) {
  std::string text = step.at(name);
  if (text.empty()) Refuse("an empty {}", name);
  return text;
}

std::string ReplacedText(const Json& step) {
  if (step.at("pattern").contains("Regex")) Refuse("Replace with a Regex");
  return TextOf(step["pattern"], "String");
}

std::vector<Stage> ParseNormalizers(const Json& root) {
  std::vector<Stage> stages;
  for (const Json& step : StepsOf(root, "normalizer", "normalizers")) {
    const Json& type = step["type"];
    if (type == "NFC") {
      stages.push_back(NfcStage());
    } else if (type == "Prepend") {
      stages.push_back(PrependStage(step.at("prepend")));
    } else if (type == "Replace") {
      stages.push_back(ReplaceStage(ReplacedText(step), TextOf(step, "content")));
    } else {
      Refuse("the normalizer {}", type.dump());
    }
  }
  return stages;
}

Stage ParseSplit(const Json& step) {
  const Json& pattern = step.at("pattern");
  const Regex regex = pattern.contains("Regex") ? Regex(pattern["Regex"].get<std::string>())
                                                : Regex::Literal(pattern.at("String").get<std::string>());
  const Json& behavior = step.at("behavior");
  if (behavior == "Isolated") return SplitStage(regex);
  const bool invert = step.value("invert", false);
  if (behavior == "Removed") return SplitStage(regex, invert, !invert);
  if (invert || (behavior != "MergedWithNext" && behavior != "MergedWithPrevious")) {
    Refuse("the Split behavior {}{}", behavior.dump(), invert ? " with invert" : "");
  }
  return CutStage(regex, behavior == "MergedWithNext");
}

void ParseMetaspace(const Json& step, std::vector<Stage>& stages) {
  // Hugging Face knows the start of the text by offsets, which our pieces do not carry.
  if (!stages.empty()) Refuse("Metaspace after another pre-tokenizer");
  const std::string space = TextOf(step, "replacement");
  const std::string scheme = step.value("add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
  if (scheme != "always" && scheme != "first" && scheme != "never") Refuse("the prepend_scheme {}", scheme);
  stages.push_back(ReplaceStage(" ", space));
  if (scheme != "never") stages.push_back(LeadingSpaceStage(space, scheme == "first"));
  if (step.value("split", true)) stages.push_back(CutStage(Regex::Literal(space), /*before=*/true));
}

// Returns whether the last is ByteLevel, which makes the model's tokens bytes and not characters.
bool ParsePreTokenizers(const Json& root, std::vector<Stage>& stages) {
  bool byte_level = false;
  for (const Json& step : StepsOf(root, "pre_tokenizer", "pretokenizers")) {
    const Json& type = step["type"];
    if (byte_level) Refuse("the pre-tokenizer {} after ByteLevel", type.dump());  // It would see respelled bytes.
    if (type == "ByteLevel") {
      byte_level = true;
      if (step.at("add_prefix_space").get<bool>()) stages.push_back(LeadingSpaceStage(" "));
      if (step.value("use_regex", true)) stages.push_back(WordStage());
    } else if (type == "Digits") {
      stages.push_back(DigitsStage(step.at("individual_digits").get<bool>()));
    } else if (type == "Split") {
      stages.push_back(ParseSplit(step));
    } else if (type == "Metaspace") {
      ParseMetaspace(step, stages);
    } else {
      Refuse("the pre-tokenizer {}", type.dump());
    }
  }
  return byte_level;
}

// A merge is "left right" in older files, and ["left", "right"] in newer ones.
Merge ParseMerge(const Json& merge, const Vocabulary& vocabulary) {
  std::string joined = merge.is_string() ? merge : merge.at(0);
  const size_t middle = merge.is_string() ? joined.find(' ') : joined.size();
  if (middle == std::string::npos) Fail("the merge {} is not two tokens", merge.dump());
  merge.is_string() ? joined.erase(middle, 1) : joined.append(merge.at(1).get_ref<const std::string&>());
  const auto id_of = [&](std::string_view token) {
    const int32_t* id = vocabulary.Find(token);
    if (!id) Fail("the merge {} needs the token \"{}\", which is not in the vocabulary", merge.dump(), token);
    return *id;
  };
  return {id_of(joined.substr(0, middle)), id_of(joined.substr(middle)), id_of(joined)};
}

Characters::Fallback ParseFallback(const Json& model, const Vocabulary& vocabulary) {
  Characters::Fallback fallback{.bytes = IsOn(Field(model, "byte_fallback")),
                                .fuse_unk = IsOn(Field(model, "fuse_unk"))};
  if (const Json& unk = Field(model, "unk_token"); !unk.is_null()) {
    const int32_t* id = vocabulary.Find(unk.get_ref<const std::string&>());
    if (!id) Fail("its unk_token {} is not in the vocabulary", unk.dump());
    fallback.unk = *id;
  }
  return fallback;
}

Vocabulary ParseModel(const Json& model, bool byte_level, Pipeline& pipeline) {
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    if (IsOn(Field(model, option))) Refuse("the BPE option {}", option);
  }
  Vocabulary vocabulary;
  std::vector<std::string> tokens;
  for (const auto& [spelling, value] : model.at("vocab").get_ref<const Json::object_t&>()) {
    const int32_t id = IdOf(value);
    tokens.resize(std::max<size_t>(tokens.size(), id + 1));
    pipeline.bytes_of.resize(tokens.size());
    Require(pipeline.bytes_of[id].empty(), "two tokens have the id {}", id);
    if (spelling.empty()) continue;
    vocabulary[spelling] = id;
    tokens[id] = byte_level ? UnspellBytes(spelling).value_or("") : spelling;
    pipeline.bytes_of[id] = tokens[id].empty() ? spelling : tokens[id];
  }
  std::vector<Merge> merges;
  for (const Json& merge : model.at("merges")) merges.push_back(ParseMerge(merge, vocabulary));
  const bool ignore_merges = IsOn(Field(model, "ignore_merges"));
  std::shared_ptr<const Characters> characters;
  if (!byte_level) {
    if (ignore_merges) Refuse("ignore_merges without the ByteLevel pre-tokenizer");
    characters = std::make_shared<Characters>(tokens, merges, ParseFallback(model, vocabulary));
    pipeline.pre_tokenizers.emplace_back(
        [characters](std::string_view text, Place, const EmitText& emit) { characters->SplitWords(text, emit); });
  }
  pipeline.model = std::make_unique<Bpe>(std::move(tokens), merges, ignore_merges, characters);
  for (const char* option : {"unk_token", "byte_fallback"}) {
    if (byte_level && IsOn(Field(model, option)) && !pipeline.model->HasEveryByte()) {
      Refuse("the BPE option {}, in a vocabulary that lacks some bytes,", option);
    }
  }
  return vocabulary;
}

// Those of the file, amended by those of the config.
std::vector<AddedToken> ListAddedTokens(const Json& root, const TokenizerConfig& config, const Vocabulary& vocabulary) {
  std::vector<AddedToken> tokens;
  std::unordered_map<std::string, size_t> places;
  const auto put = [&](const AddedToken& token) {
    if (token.content.empty()) return;
    const auto [place, is_new] = places.emplace(token.content, tokens.size());
    (is_new ? tokens.emplace_back() : tokens[place->second]) = token;
  };
  for (const Json& entry : Field(root, "added_tokens")) {
    const bool special = entry.value("special", false);
    put({entry.at("content"), IdOf(entry.at("id")), entry.value("lstrip", false), entry.value("rstrip", false),
         entry.value("normalized", !special), special, entry.value("single_word", false)});
  }
  std::ranges::for_each(config.added, put);
  for (const std::string& name : config.named) {
    if (name.empty() || places.contains(name)) continue;
    const int32_t* id = vocabulary.Find(name);
    if (!id) Fail("it lacks {}, which tokenizer_config.json names. Do the two belong together?", name);
    put({.content = name, .id = *id, .special = true});
  }
  return tokens;
}

void AddTokens(std::span<const AddedToken> tokens, const Vocabulary& vocabulary, int32_t next_id, Pipeline& pipeline) {
  for (AddedToken token : tokens) {
    if (token.single_word) Refuse("single_word, on the added token {},", token.content);
    // Hugging Face numbers added tokens by this rule, whatever the file says, so the two must agree.
    const int32_t* known = vocabulary.Find(token.content);
    const int32_t id = known ? *known : next_id++;
    Require(token.id == id, "the added token {} has the id {}, but its place in the file makes it {}", token.content,
            token.id, id);
    pipeline.bytes_of.resize(std::max<size_t>(pipeline.bytes_of.size(), id + 1));
    if (pipeline.bytes_of[id].empty()) pipeline.bytes_of[id] = token.content;
    if (token.normalized) {
      RunStages(pipeline.normalizers, std::string(token.content), Place::kStart,
                [&](std::string_view normal) { token.content = normal; });
    }
    AddedTokens& stage = token.normalized ? pipeline.normalized_tokens : pipeline.raw_tokens;
    stage.Add(std::move(token));
  }
}

// Decoding looks each id up by itself, so the steps are applied to the tokens now, in the one order where that is
// exact.
void ParseDecoders(const Json& root, bool byte_level, Pipeline& pipeline) {
  const std::vector<Json> steps = StepsOf(root, "decoder", "decoders");
  if (steps.empty() && !byte_level) Refuse("BPE with neither the ByteLevel pre-tokenizer nor a decoder");
  auto step = steps.begin();
  const auto take = [&](const char* type) {
    return step != steps.end() && step->at("type") == type ? &*step++ : nullptr;
  };
  if (byte_level) {
    take("ByteLevel");
  } else {
    while (const Json* replace = take("Replace")) {
      const std::string from = ReplacedText(*replace);
      const std::string to = replace->at("content");
      if (to.size() > from.size()) Refuse("a decoder's Replace that lengthens the text");
      for (std::string& token : pipeline.bytes_of) token = ReplaceAll(token, from, to);
    }
    if (take("ByteFallback")) {
      for (std::string& token : pipeline.bytes_of) {
        if (const auto byte = FallbackByte(token)) token.assign(1, static_cast<char>(*byte));
      }
    }
    if (const Json* strip = take("Fuse") ? take("Strip") : nullptr) {
      if (strip->at("content") != " " || strip->at("start") != 1 || strip->at("stop") != 0) {
        Refuse("a Strip decoder that removes other than one leading space");
      }
      pipeline.strips_leading_space = true;
    }
  }
  if (step != steps.end()) Refuse("the decoder {}, at this place among the steps,", step->at("type").dump());
}

void ParseTemplate(const Json& step, TokenizerJson& parsed) {
  int texts = 0;
  for (const Json& part : step.at("single")) {
    if (part.contains("Sequence")) {
      ++texts;
      continue;
    }
    const std::string name = part.at("SpecialToken").at("id");
    for (const Json& value : step.at("special_tokens").at(name).at("ids")) {
      const int32_t id = IdOf(value);
      Require(id < std::ssize(parsed.pipeline.bytes_of), "its post-processor adds {}, which is no token's id", id);
      if (texts > 0) {
        parsed.last.push_back(id);
      } else if (std::exchange(parsed.first, id)) {
        Refuse("a TemplateProcessing that puts several tokens before the text");
      }
    }
  }
  if (texts != 1) Refuse("a TemplateProcessing that holds the text {} times", texts);
}

void ParsePostProcessors(const Json& root, TokenizerJson& parsed) {
  int templates = 0;
  for (const Json& step : StepsOf(root, "post_processor", "processors")) {
    if (step["type"] == "ByteLevel") continue;  // It only moves offsets.
    if (step["type"] != "TemplateProcessing") Refuse("the post-processor {}", step["type"].dump());
    if (++templates > 1) Refuse("a second TemplateProcessing");
    ParseTemplate(step, parsed);
  }
}

}  // namespace

// Padding and truncation are ignored, as transformers ignores them unless a caller asks.
TokenizerJson ParseTokenizerJson(std::string_view text, const TokenizerConfig& config) try {
  RequireShallow(text);
  const Json root = Json::parse(text);
  const Json& model = root.at("model");
  if (!model.contains("merges") || model.value("type", "BPE") != "BPE") {
    Refuse("the model {}", model.value("type", "without merges"));
  }
  TokenizerJson parsed;
  Pipeline& pipeline = parsed.pipeline;
  pipeline.normalizers = ParseNormalizers(root);
  const bool byte_level = ParsePreTokenizers(root, pipeline.pre_tokenizers);
  const Vocabulary vocabulary = ParseModel(model, byte_level, pipeline);
  parsed.added = ListAddedTokens(root, config, vocabulary);
  AddTokens(parsed.added, vocabulary, static_cast<int32_t>(model["vocab"].size()), pipeline);
  ParseDecoders(root, byte_level, pipeline);
  ParsePostProcessors(root, parsed);
  return parsed;
} catch (const Json::exception& fault) {
  Fail("it is damaged, or is not a tokenizer.json, a SentencePiece model or a tiktoken file ({})", fault.what());
}

}  // namespace weft
