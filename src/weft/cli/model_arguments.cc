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

// Of a Hugging Face model only config.json is read, since its weights may be a long download.
Config ConfigOf(const std::string& source, const Config& given) {
  const bool adapted = !(given.lora_restore_path + given.hf_lora_adapter_path).empty();
  if (adapted || (!Source::IsHub(source) && !Inspect(Path(source) / "config.json").exists()))
    return Pretrained::Open(source, given)->config();
  Config config = ReadHubConfig(ReadFile(Source(source).Get("config.json"), 16 << 20));
  const int64_t positions = config.trainable_position_size;
  config.max_target_length =
      std::min(config.max_target_length, positions > 0 ? positions : config.max_position_embeddings);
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
  return OpenModel(source, std::move(config));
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
