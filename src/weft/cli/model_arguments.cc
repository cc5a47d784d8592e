#include "weft/cli/model_arguments.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/config/data_keys.h"
#include "weft/config/keys.h"
#include "weft/config/layers.h"
#include "weft/config/presets.h"
#include "weft/hub/source.h"
#include "weft/pretrained/hub_config.h"
#include "weft/train/teacher.h"

namespace weft {
namespace {

bool IsOfHuggingFace(const std::string& source) {
  return Source::IsHub(source) || Inspect(Path(source) / "config.json").exists();
}

// Turns on the encoders that the prompt's media need.
void UseEncodersOfPrompt(Config& c) {
  const auto need = [&](std::string_view key, bool named, std::string_view encoder, bool& on, bool exists) {
    if (!named || on) return;
    Require<UsageError>(!c.IsSet(encoder), "{} needs {}, which is false. Leave that unset", key, encoder);
    Require<UsageError>(exists, "{} is set, and the model has no encoder for it", key);
    on = true;
  };
  const bool sees = c.vision_encoder_block != "none";
  const bool hears = c.vision_encoder_block == "qwen3_omni";
  need("image_path", !c.image_path.empty(), "use_multimodal", c.use_multimodal, sees);
  need("video_path", !c.video_path.empty(), "use_multimodal", c.use_multimodal, sees);
  need("audio_path", !c.audio_path.empty(), "use_audio", c.use_audio, hears);
  need("use_audio_in_video", c.use_audio_in_video && !c.video_path.empty(), "use_audio", c.use_audio, hears);
}

// A checkpoint's config says which it has. A Hugging Face model's leaves them off.
void UseAllEncoders(const std::string& source, Config& c) {
  if (!IsOfHuggingFace(source)) return;
  if (!c.IsSet("use_multimodal")) c.use_multimodal = c.vision_encoder_block != "none";
  if (!c.IsSet("use_audio")) c.use_audio = c.vision_encoder_block == "qwen3_omni";
}

// Of a Hugging Face model only config.json is read, since its weights may be a long download.
Config ConfigOf(const std::string& source, const Config& given) {
  const bool adapted = !(given.lora_restore_path + given.hf_lora_adapter_path).empty();
  if (adapted || !IsOfHuggingFace(source)) return Pretrained::Open(source, given)->config();
  Config config = ReadHubConfig(ReadFile(Source(source).Get("config.json"), 16 << 20));
  config.max_target_length = std::min(config.max_target_length, ContextOf(config));
  return config;
}

}  // namespace

bool NamesModel(std::span<const std::string> args) {
  std::error_code ignored;
  return !args.empty() && !IsConfigFile(args[0]) && !args[0].starts_with('-') &&
         (args[0].find('=') == std::string::npos || IsUrl(args[0]) || std::filesystem::is_directory(args[0], ignored));
}

std::string ModelSource(std::span<const std::string> args, const Config& config) {
  if (NamesModel(args)) return args[0];
  const bool by_run = config.load_parameters_path.empty() && config.IsSet("run_name");
  return by_run ? config.RunFolder().string() : config.load_parameters_path;
}

ModelArguments ReadModelArguments(std::string_view command, std::span<const std::string> args) {
  Config config = LoadConfig(command, args.subspan(NamesModel(args) ? 1 : 0));
  const std::string source = ModelSource(args, config);
  Require<UsageError>(!source.empty(), "name the model, as in `weft {} out/train`, or set load_parameters_path",
                      command);
  if (command != "decode" && command != "chat") RequireNoMedia(config);
  ModelArguments opened = OpenModel(source, std::move(config));
  UseEncodersOfPrompt(opened.config);
  if (command == "serve") UseAllEncoders(source, opened.config);
  return opened;
}

void RequireNoMedia(const Config& config) {
  for (const std::string_view key : {"image_path", "video_path", "audio_path"}) {
    Require<UsageError>(FindKey(key)->Get(config) == FindKey(key)->Default(),
                        "{} is only for `weft decode` and `weft chat`", key);
  }
}

ModelArguments OpenModel(const std::string& source, Config config) {
  std::unique_ptr<Pretrained> model = Pretrained::Open(source, config);
  AdoptModel(config, model->config());
  AdoptAdapters(config, model->config());
  Adopt(config, model->config(),
        {"dtype", "weight_dtype", "logits_dot_in_fp32", "max_target_length", "add_bos", "add_eos"});
  if ((ReadsExamples(model->config()) || model->config().use_grpo) && !config.IsSet("max_target_length")) {
    config.max_target_length = ContextOf(model->config());
  }
  Adopt(config, model->config(), KeysOfGroup("Quantization"));
  return {std::move(config), std::move(model)};
}

Config ReadModelConfig(std::string_view command, Strings args) {
  std::error_code ignored;
  if (!args.empty() && !IsConfigFile(args[0]) && args[0].find_first_of("=/") == std::string::npos &&
      !args[0].starts_with('-') &&
      (FindPreset(args[0]) != nullptr || !std::filesystem::is_directory(args[0], ignored))) {
    args[0] = "model_name=" + args[0];
  }
  const bool named = NamesModel(args);
  Config config = LoadConfig(command, std::span(args).subspan(named ? 1 : 0));
  if (const std::string source = named ? args[0] : config.load_parameters_path; !source.empty()) {
    const Config theirs = ConfigOf(source, config);
    AdoptModel(config, theirs);
    Adopt(config, theirs, {"max_target_length", "per_device_batch_size", "gradient_accumulation_steps"});
  }
  DescribeTeacher(config);
  return config;
}

void DescribeTeacher(Config& config) {
  if (!config.use_distillation) return;
  SetTeacher(config, [&](const std::string& source, const Config& given) {
    Require<UsageError>(!source.empty() || !config.teacher_overrides.empty(),
                        "distillation needs a teacher. Name one with teacher=MODEL");
    return source.empty() ? given : ConfigOf(source, given);
  });
}

}  // namespace weft
