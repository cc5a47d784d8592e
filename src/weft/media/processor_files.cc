#include "weft/media/processor_files.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "weft/base/log.h"
#include "weft/base/shallow_json.h"
#include "weft/base/text.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/media/family_tokens.h"
#include "weft/media/hearing.h"
#include "weft/media/sizes.h"
#include "weft/media/sound.h"

namespace weft {
namespace {

using Json = nlohmann::json;

constexpr int64_t kMostProcessorBytes = 1 << 20;
constexpr std::string_view kProcessorFile = "processor_config.json";
constexpr std::string_view kPreprocessorFile = "preprocessor_config.json";

Json Square(int64_t side) { return {{"height", side}, {"width", side}}; }

// The settings of transformers' image or video processor that do what Weft does.
Json SeeingSettings(const Config& c, MediumKind kind) {
  const std::string& family = c.vision_encoder_block;
  const bool video = kind == MediumKind::kVideo;
  Json settings{{"do_resize", true},
                {"resample", static_cast<int>(InterpolationOf(c))},
                {"do_rescale", true},
                {"rescale_factor", 1.0 / 255},
                {"image_mean", std::vector(c.num_channels_for_vit, family == "gemma4" ? 0.0 : 0.5)},
                {"image_std", std::vector(c.num_channels_for_vit, family == "gemma4" ? 1.0 : 0.5)}};
  if (family == "gemma3") {
    settings.update({{"size", Square(ImageSide(c))}, {"do_pan_and_scan", false}});
  } else if (family == "llama4") {
    settings.update(
        {{"size", Square(c.tile_size_for_vit)}, {"max_patches", c.image_max_tiles}, {"resize_to_max_canvas", false}});
  } else if (family == "gemma4") {
    settings.update({{"patch_size", c.patch_size_for_vit},
                     {"pooling_kernel_size", c.pooling_kernel_size_for_vit},
                     {"max_soft_tokens", video ? c.video_frame_tokens : ImageTokens(c)}});
    if (video) settings.update({{"do_sample_frames", true}, {"num_frames", MostFrames(c)}});
  } else {
    const PixelBounds bounds = PixelBoundsOf(c, kind);
    settings.update({{"patch_size", c.patch_size_for_vit},
                     {"merge_size", c.spatial_merge_size_for_vit},
                     {"temporal_patch_size", c.temporal_patch_size_for_vit},
                     {"size", {{"shortest_edge", bounds.least}, {"longest_edge", bounds.most}}}});
    if (video) {
      settings.update({{"do_sample_frames", true},
                       {"fps", c.video_fps},
                       {"num_frames", nullptr},
                       {"min_frames", kLeastFrames},
                       {"max_frames", MostFrames(c)},
                       {"cap_pixels_per_frame", false}});
    }
  }
  return settings;
}

Json HearingSettings(const Config& c) {
  return {{"feature_size", c.num_mel_bins_for_audio},
          {"sampling_rate", kSampleRate},
          {"n_fft", kMelWindow},
          {"hop_length", kMelHop},
          {"dither", 0.0}};
}

// Those of the processor that holds the others.
Json OuterSettings(const Config& c) {
  if (c.vision_encoder_block == "gemma3") return {{"image_seq_length", ImageTokens(c)}};
  if (c.vision_encoder_block != "llama4") return Json::object();
  return {{"patch_size", c.patch_size_for_vit}, {"pixel_shuffle_ratio", c.pixel_shuffle_ratio_for_vit}};
}

// What transformers takes for a field that a file lacks, where that may differ from what Weft would do.
Json SeeingDefaults(const Config& c, MediumKind kind) {
  const std::string& family = c.vision_encoder_block;
  const bool video = kind == MediumKind::kVideo;
  if (family == "gemma3") return {{"size", Square(224)}};
  if (family == "llama4") return {{"size", Square(336)}};
  if (family == "gemma4") {
    return {
        {"patch_size", 16}, {"pooling_kernel_size", 3}, {"max_soft_tokens", video ? 70 : 280}, {"do_normalize", video}};
  }
  Json defaults{{"patch_size", 16},
                {"merge_size", 2},
                {"temporal_patch_size", 2},
                {"size", {{"shortest_edge", 131072}, {"longest_edge", 786432}}}};
  if (video && family != "qwen3_omni") return defaults;
  defaults.update({{"patch_size", 14},
                   {"size", {{"shortest_edge", 3136}, {"longest_edge", 1003520}}},
                   {"image_mean", {0.48145466, 0.4578275, 0.40821073}}});
  return defaults;
}

bool Agrees(const Json& given, const Json& ours) {
  if (given.is_number() && ours.is_number()) {
    return std::abs(given.get<double>() - ours.get<double>()) <= 1e-5 * std::abs(ours.get<double>());
  }
  if (ours.is_array()) {  // A number for each channel, or one for all.
    return !given.empty() && std::ranges::all_of(given, [&](const Json& item) { return Agrees(item, ours[0]); });
  }
  if (!ours.is_object()) return given == ours;
  for (const auto& [field, value] : ours.items()) {
    if (!Agrees(given.is_object() ? given.value(field, Json()) : given, value)) return false;
  }
  return true;
}

// One processor's fields, none of them null, and the file that they are from.
struct ProcessorFields {
  void Take(const Json& object) {
    for (const auto& [field, value] : object.items()) {
      if (!value.is_null()) fields[field] = value;
    }
  }

  // Gives a key the field at that path, if there is one. A default that says the same stays.
  void Give(Config& config, std::string_view key, const std::string& path) const {
    const Json::json_pointer pointer("/" + path);
    if (!fields.contains(pointer) || fields.at(pointer).is_null()) return;
    Config changed = config;
    try {
      FindKey(key)->Set(changed, Yaml::Scalar(fields.at(pointer).dump()));
    } catch (const Error& error) {
      Fail("in {}, {} cannot be used: {}", file, path, error.what());
    }
    for (const MediumKind kind : {MediumKind::kImage, MediumKind::kVideo}) {
      if (SeeingSettings(changed, kind) != SeeingSettings(config, kind)) config = changed;
    }
  }

  void RequireAgreement(const Json& ours) const {
    for (const auto& [field, value] : ours.items()) {
      if (!fields.contains(field) || Agrees(fields.at(field), value)) continue;
      Fail("in {}, {} comes to {:.200}, and for this model Weft implements only {}", file, field,
           fields.at(field).dump(), value.dump());
    }
  }

  std::string file;
  Json fields = Json::object();
};

std::optional<Json> ReadProcessorFile(const Source& source, std::string_view file) {
  const std::optional<Path> path = source.Find(file);
  if (!path) return std::nullopt;
  const std::string text = ReadText(*path, kMostProcessorBytes);
  RequireShallow(text, kMostJsonNesting, file);
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  Require(json.is_object(), "{} is damaged: it is not a JSON object", file);
  return json;
}

// From where transformers looks, in its order.
std::optional<ProcessorFields> FindProcessor(const Source& source, const std::string& part, const Json& defaults) {
  Strings files{std::string(kProcessorFile), std::string(kPreprocessorFile)};
  if (part == "video_processor") files.insert(files.begin() + 1, "video_preprocessor_config.json");
  for (const std::string& file : files) {
    std::optional<Json> json = ReadProcessorFile(source, file);
    if (json && file == kProcessorFile) json = json->value(part, Json());
    if (!json || json->is_null()) continue;
    Require(json->is_object(), "in {}, {} is not a JSON object", file, part);
    ProcessorFields found{file, defaults};
    found.Take(*json);
    return found;
  }
  return std::nullopt;
}

void ReadSeeing(const Source& source, MediumKind kind, Config& c) {
  const std::string& family = c.vision_encoder_block;
  const bool video = kind == MediumKind::kVideo;
  auto found = FindProcessor(source, fmt::format("{}_processor", NameOf(kind)), SeeingDefaults(c, kind));
  if (!found) return;
  if (family == "llama4") found->Give(c, "image_max_tiles", "max_patches");
  if (family == "gemma4") {
    found->Give(c, video ? "video_frame_tokens" : "vision_output_length", "max_soft_tokens");
    if (video) found->Give(c, "video_max_frames", "num_frames");
  }
  if (IsQwenTower(c)) {
    if (video) found->Give(c, "video_fps", "fps");
    if (video) found->Give(c, "video_max_frames", "max_frames");
    if (video && family == "qwen3_omni") {
      found->fields.erase("do_sample_frames");  // Its processor leaves that to the caller, and has its own pixels.
    } else {
      if (!found->fields["size"].is_object()) found->RequireAgreement({{"size", SeeingSettings(c, kind)["size"]}});
      const std::string least = fmt::format("{}_min_pixels", NameOf(kind)),
                        most = fmt::format("{}_max_pixels", NameOf(kind));
      found->Give(c, least, "size/shortest_edge");
      found->Give(c, most, "size/longest_edge");
      if (!video) found->Give(c, least, "min_pixels");
      if (!video) found->Give(c, most, "max_pixels");
    }
    found->fields.erase("size");
  }
  if (found->fields.value("do_normalize", Json()) == false) found->Take({{"image_mean", 0}, {"image_std", 1}});
  found->RequireAgreement(SeeingSettings(c, kind));
}

// How the names of the family's classes in transformers start.
struct ProcessorClasses {
  std::string_view outer, image, video, audio;
};

ProcessorClasses ClassesOf(std::string_view family) {
  if (family == "gemma3") return {"Gemma3", "Gemma3"};
  if (family == "llama4") return {"Llama4", "Llama4"};
  if (family == "gemma4") return {"Gemma4", "Gemma4", "Gemma4", "Gemma4Audio"};
  if (family == "qwen3_vl" || family == "qwen3_5") return {"Qwen3VL", "Qwen2VL", "Qwen3VL"};
  return {"Qwen3OmniMoe", "Qwen2VL", "Qwen2VL", "Whisper"};
}

Json ProcessorJson(const Config& c) {
  const ProcessorClasses classes = ClassesOf(c.vision_encoder_block);
  Json processor = OuterSettings(c);
  processor["processor_class"] = fmt::format("{}Processor", classes.outer);
  for (const MediumKind kind : {MediumKind::kImage, MediumKind::kVideo}) {
    const bool video = kind == MediumKind::kVideo;
    if (video && classes.video.empty()) continue;
    const std::string part = fmt::format("{}_processor", NameOf(kind));
    Json& settings = processor[part] = SeeingSettings(c, kind);
    settings[part + "_type"] =
        video ? fmt::format("{}VideoProcessor", classes.video) : fmt::format("{}ImageProcessor", classes.image);
    settings["do_convert_rgb"] = c.num_channels_for_vit == 3;
  }
  if (classes.audio == "Whisper") processor["feature_extractor"] = HearingSettings(c);
  if (!classes.audio.empty()) {
    processor["feature_extractor"]["feature_extractor_type"] = fmt::format("{}FeatureExtractor", classes.audio);
  }
  return processor;
}

// What the family's processor asks its tokenizer for.
std::map<std::string, std::string_view> TokenNames(Config c) {
  c.use_multimodal = c.use_audio = true;
  const FamilyTokens image = FamilyTokensOf(c, MediumKind::kImage), audio = FamilyTokensOf(c, MediumKind::kAudio);
  if (c.vision_encoder_block == "gemma3") {
    return {{"boi_token", image.open}, {"image_token", image.slot}, {"eoi_token", image.close}};
  }
  if (c.vision_encoder_block == "gemma4") {
    return {{"boi_token", image.open}, {"image_token", image.slot},  {"eoi_token", image.close},
            {"boa_token", "<|audio>"}, {"audio_token", "<|audio|>"}, {"eoa_token", "<audio|>"}};
  }
  if (c.vision_encoder_block != "qwen3_omni") return {};
  return {{"vision_bos_token", image.open},  {"image_token", image.slot},
          {"vision_eos_token", image.close}, {"video_token", FamilyTokensOf(c, MediumKind::kVideo).slot},
          {"audio_bos_token", audio.open},   {"audio_token", audio.slot},
          {"audio_eos_token", audio.close}};
}

void WarnOfLimits(const Config& c) {
  for (const int64_t tokens : {ImageTokens(c), c.video_frame_tokens}) {
    if (c.vision_encoder_block != "gemma4" || Contains("70|140|280|560|1120", std::to_string(tokens))) continue;
    Log("warning: AutoProcessor will not load the export: it takes 70, 140, 280, 560 or 1120 tokens for an image or a "
        "frame, and this model has {}",
        tokens);
  }
  if (c.vision_encoder_block == "qwen3_omni" && c.video_min_pixels + c.video_max_pixels > 0) {
    Log("warning: transformers reads no video_min_pixels or video_max_pixels from qwen3_omni's files. Give its "
        "processor "
        "`size` in each call");
  }
}

}  // namespace

Config WithProcessorKeys(Config config, const Source& source, Sense sense) {
  if (sense == Sense::kAudio) {
    const auto found = FindProcessor(source, "feature_extractor", {{"feature_size", 80}});
    if (found) found->RequireAgreement(HearingSettings(config));
    return config;
  }
  ReadSeeing(source, MediumKind::kImage, config);
  if (TakesVideo(config)) ReadSeeing(source, MediumKind::kVideo, config);
  ProcessorFields outer{std::string(kProcessorFile)};
  outer.Take(ReadProcessorFile(source, kProcessorFile).value_or(Json::object()));
  outer.RequireAgreement(OuterSettings(config));
  return config;
}

void SaveProcessor(const Config& config, const Path& folder) {
  MakeFolder(folder);
  WriteFile(folder / kProcessorFile, ProcessorJson(config).dump(2) + "\n");
  WarnOfLimits(config);
}

void SaveForProcessor(const Config& config, const Tokenizer& tokenizer, const Path& folder) {
  Json named = Json::parse(tokenizer.config_json());
  for (const auto& [name, token] : TokenNames(config)) {
    // transformers would add one that the tokenizer lacks.
    if (tokenizer.Encode(token, Place::kMidText).size() == 1) named.emplace(name, token);
  }
  Tokenizer::Parse(tokenizer.json(), named.dump()).Save(folder);
  // A processor does not look for its template in the tokenizer's config.
  if (const Json chat = named.value("chat_template", Json()); chat.is_string()) {
    WriteFile(folder / "chat_template.jinja", chat.get<std::string>());
  }
}

}  // namespace weft
