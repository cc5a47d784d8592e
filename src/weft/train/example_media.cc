#include "weft/train/example_media.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "weft/base/log.h"
#include "weft/chat/messages.h"
#include "weft/config/keys.h"
#include "weft/data/cache_entry.h"
#include "weft/data/marked_ids.h"
#include "weft/media/placeholders.h"
#include "weft/train/media_columns.h"

namespace weft {
namespace {

using jinja::List;
using jinja::Value;

struct SenseKeys {
  MediumKind kind;
  std::string_view use, plural;
  bool has_encoder;
  const Strings &train_columns, &eval_columns;
  const std::string& placeholder;
};

SenseKeys KeysOf(const Config& c, Sense sense) {
  if (sense == Sense::kVision) {
    return {MediumKind::kImage,   "use_multimodal",    "images",           c.vision_encoder_block != "none",
            c.train_image_column, c.eval_image_column, c.image_placeholder};
  }
  return {
      MediumKind::kAudio,  "use_audio",        "sound", c.vision_encoder_block == "qwen3_omni", c.train_audio_column,
      c.eval_audio_column, c.audio_placeholder};
}

Strings MediaColumnNames(const Config& config, DataUse use, Sense sense) {
  const SenseKeys keys = KeysOf(config, sense);
  const std::string usual(NameOf(keys.kind));
  const auto named = [&](std::string_view prefix, const Strings& columns) {
    return config.IsSet(fmt::format("{}_{}_column", prefix, usual)) || columns != Strings{usual};
  };
  if (use == DataUse::kEvaluation && config.eval_fraction == 0 && named("eval", keys.eval_columns)) {
    return keys.eval_columns;
  }
  return named("train", keys.train_columns) ? keys.train_columns : Strings{usual, usual + "s"};
}

bool LooksFor(const Config& config, Sense sense) {
  const SenseKeys keys = KeysOf(config, sense);
  return Has(config, sense) || (keys.has_encoder && !config.IsSet(keys.use));
}

void RequireTaken(const Config& config, Sense sense) {
  if (Takes(config, sense)) return;
  const SenseKeys keys = KeysOf(config, sense);
  Fail<UsageError>("the data has {0}, which only weft sft with {1}=true trains on. {1}=false trains on its text alone",
                   keys.plural, keys.use);
}

// Changes each text of the example, in order. `edit` is told whether the user says it.
void EditTexts(Example& example, const std::function<std::string(const std::string&, bool)>& edit) {
  const auto change = [&](Value& part, bool is_prompt) {
    if (part.is(Value::kString)) part = edit(part.text(), is_prompt);
    if (!part.is(Value::kList)) return;
    List messages;
    for (const Value& message : part.items()) {
      jinja::Entries fields = message.entries();
      const Value content = FieldOf(message, "content");
      if (content.is(Value::kString)) Assign(fields, "content", edit(content.text(), RoleOf(message) == "user"));
      messages.emplace_back(fields);
    }
    part = Value(messages);
  };
  change(example.prompt, true);
  for (Value& answer : example.answers) change(answer, false);
}

void KeepFirstImages(const Config& config, Example& example) {
  List& images = example.media[static_cast<size_t>(Sense::kVision)];
  int64_t left = config.max_num_images_per_example;
  if (left < 0 || std::ssize(images) <= left) return;
  images.resize(left);
  const std::string& placeholder = config.image_placeholder;
  EditTexts(example, [&](std::string text, bool /*asked*/) {
    for (size_t at = 0; !placeholder.empty() && (at = text.find(placeholder, at)) != text.npos;) {
      if (left-- > 0) {
        at += placeholder.size();
      } else {
        text.erase(at, placeholder.size());
      }
    }
    return text;
  });
}

// Media of a kind that the example has no placeholder for come before what the user first says.
void PlaceTheRest(const Config& config, Example& example, std::vector<Medium> media) {
  EditTexts(example, [&](const std::string& text, bool /*asked*/) {
    std::erase_if(media, [&](const Medium& medium) { return CountPlaceholders(config, text, medium.kind) > 0; });
    return text;
  });
  EditTexts(example, [&](const std::string& text, bool asked) {
    return asked ? WithMediaFirst(config, text, std::exchange(media, {})) : text;
  });
}

}  // namespace

std::array<MediaColumns, 2> MediaColumnsOf(const Config& config, DataUse use) {
  const auto of = [&](Sense sense) {
    return MediaColumns{LooksFor(config, sense) ? MediaColumnNames(config, use, sense) : Strings(),
                        KeysOf(config, sense).placeholder};
  };
  return {of(Sense::kVision), of(Sense::kAudio)};
}

std::string MediaRecipe(const Config& config, DataUse use) {
  if (!LooksForMedia(config)) return "";
  std::string recipe =
      fmt::format(" {} {} {} {} {:?}", Takes(config, Sense::kVision), Takes(config, Sense::kAudio),
                  config.max_num_images_per_example, config.max_sample_len_for_audio, config.default_prompt);
  for (const auto& [names, placeholder] : MediaColumnsOf(config, use))
    recipe += fmt::format(" {} {:?}", names, placeholder);
  for (const std::string_view key : EncoderKeys()) recipe += " " + FindKey(key)->Get(config);
  return recipe;
}

bool LooksForMedia(const Config& config) { return LooksFor(config, Sense::kVision) || LooksFor(config, Sense::kAudio); }

bool HasWantedMedia(const Config& config, DataUse use, std::string_view record) {
  bool any = false;
  for (const Sense sense : kSenses) {
    if (!LooksFor(config, sense) || !HasMediaIn(record, MediaColumnNames(config, use, sense))) continue;
    RequireTaken(config, sense);
    any = true;
  }
  return any;
}

void WarnOfUnreadMedia(const Config& config, DataUse use, std::string_view record, std::string_view where) {
  for (const Sense sense : kSenses) {
    if (LooksFor(config, sense) || !HasMediaIn(record, MediaColumnNames(config, use, sense))) continue;
    const SenseKeys keys = KeysOf(config, sense);
    Log("warning: {} has {}, and only its text is read, as {}", where, keys.plural,
        keys.has_encoder ? fmt::format("{}=false", keys.use) : "the model has no encoder for that");
  }
}

void CheckMediaFound(const Config& config, const ByKind& found) {
  for (const Sense sense : kSenses) {
    if (!Takes(config, sense) || found[static_cast<size_t>(sense)] > 0) continue;
    const SenseKeys keys = KeysOf(config, sense);
    const std::string key = fmt::format("train_{}_column", NameOf(keys.kind));
    const std::string lack = fmt::format("the data has no {} in the column {}", keys.plural,
                                         fmt::join(MediaColumnNames(config, DataUse::kTraining, sense), " or "));
    Require<UsageError>(!config.IsSet(key), "{}. Mend {}, or unset it", lack, key);
    Log("{}: {}, so their encoder is not trained. {} names others", config.IsSet(keys.use) ? "warning" : "note", lack,
        key);
  }
}

ExampleMedia::ExampleMedia(const Config& config, Example& example, const Path& folder) : config_(config) {
  KeepFirstImages(config, example);
  for (const Sense sense : kSenses) {
    for (int number = 0; const Value& item : example.media[static_cast<size_t>(sense)]) {
      RequireTaken(config, sense);
      ++number;
      try {
        Load(sense, item, folder);
      } catch (const UsageError&) {
        throw;
      } catch (const Error& error) {
        Fail("{} {}: {}", NameOf(KeysOf(config, sense).kind), number, error.what());
      }
    }
  }
  if (!media_.empty()) PlaceTheRest(config, example, media_);
}

// It is decoded whole, so that a damaged one is found now and not hours into the run.
void ExampleMedia::Load(Sense sense, const Value& item, const Path& folder) {
  Require(!item.is(Value::kNone), "a message has a part for it, and no column holds it. train_{}_column names them",
          NameOf(KeysOf(config_, sense).kind));
  auto [bytes, name] = SourceOf(item);
  if (!name.empty()) {
    const FileInfo file = Inspect(IsUrl(folder) ? folder / name : absolute(folder / name));
    Require(file.is_file(), "there is no file {:.300?}. A path starts from the folder of the data's file",
            file.path.string());
    attachments_.sources += file.path.string() + '\0' + Stamp(file) + '\0';
    bytes = ReadFile(file.path, kMostMediumBytes);
  }
  Medium& medium = media_.emplace_back(
      DecodeMedium(config_, KeysOf(config_, sense).kind, bytes, name.empty() ? "in the record" : name));
  medium.of(sense) = {.count = medium.of(sense).count};
  attachments_.items.push_back({.kind = static_cast<int32_t>(sense),
                                .pieces = static_cast<int32_t>(medium.of(sense).count),
                                .bytes = static_cast<int32_t>(bytes.size())});
  attachments_.bytes += bytes;
}

MarkedText ExampleMedia::Expand(MarkedText marked) const {
  if (!TakesMedia(config_)) return marked;
  std::vector<size_t> offsets;
  for (const auto& span : marked.scored) offsets.insert(offsets.end(), {span.begin, span.end});
  marked.text = ExpandPlaceholders(config_, marked.text, media_, offsets);
  for (size_t i = 0; i < marked.scored.size(); ++i) marked.scored[i] = {offsets[2 * i], offsets[2 * i + 1]};
  return marked;
}

Attachments ExampleMedia::Attach(const MediaMarker& marker, std::span<int32_t> marked_ids) && {
  std::vector<int32_t> ids(marked_ids.size());
  std::ranges::transform(marked_ids, ids.begin(), IdOf);
  const Array marks = marker.Mark(ids, media_).marks;
  if (media_.empty()) return {};
  attachments_.marks.assign(marks.floats().begin(), marks.floats().end());
  std::array<int32_t, 2> next{};  // By kind, the token after the last item.
  for (size_t i = 0; i < media_.size(); ++i) {
    AttachedFile& item = attachments_.items[i];
    int32_t& token = next[item.kind];
    for (int64_t seen = 0; seen < media_[i].tokens(); ++token) {
      if (marks.At(int64_t{token} * mark::kCount + mark::kSense) == item.kind + 1 && seen++ == 0) item.first = token;
    }
    item.end = token;
    for (int32_t at = item.first; at < item.end; ++at) marked_ids[at] = Marked(ids[at], false);
  }
  return std::move(attachments_);
}

}  // namespace weft
