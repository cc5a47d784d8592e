#include "weft/pretrained/export.h"

#include <algorithm>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/chat/chat_template.h"
#include "weft/checkpoint/weight_files.h"
#include "weft/config/media_shapes.h"
#include "weft/media/processor_files.h"
#include "weft/models/model.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/weight_map.h"
#include "weft/quant/sparsity.h"
#include "weft/runtime/cpu/cpu_backend.h"

namespace weft {

void RequireNewFolder(const Path& folder) {
  const FileInfo there = Inspect(folder);
  Require<UsageError>(!there.exists() || (there.is_folder() && ListFolder(folder).empty()),
                      "{} already exists, and is not an empty folder. Remove it, or name another", folder.string());
}

Config RequireTextOnly(const Config& config, std::string_view format) {
  Require<UsageError>(!HasEncoders(config),
                      "an export to {} holds the text model alone. Set use_multimodal=false use_audio=false", format);
  return TextOnly(config);
}

NamedArrays LoadAsStored(Config config, const Pretrained& model) {
  if (config.lora_rank + config.lora_frozen_rank == 0) config.weight_dtype = model.config().weight_dtype;
  const Weights weights = ModelWeights(config);
  const int64_t bytes = CountParameters(weights) * SizeOf(ParseDType(config.weight_dtype));
  Require(bytes <= AvailableMemory(), "the weights need {} of memory, and {} is free", DescribeBytes(bytes),
          DescribeBytes(AvailableMemory()));
  NamedArrays arrays = AllocateWeights(weights);
  model.LoadWeights(config, arrays);
  for (const Weight& weight : weights) {
    if (config.weight_sparsity_n == 0 || !IsPlainProjection(weight)) continue;
    Array& kernel = arrays.at(weight.name);
    kernel = Evaluate(*MakeCpuBackend(0), {{weight.parameter}, {Prune(config, weight.parameter)}}, {&kernel, 1})[0];
  }
  return arrays;
}

std::optional<Tokenizer> TokenizerToExport(const Config& config, const Pretrained& model) {
  const std::optional<Tokenizer> tokenizer =
      config.tokenizer_path.empty() ? model.LoadTokenizer() : TokenizerFor(config, model);
  if (!tokenizer)
    Log("warning: {} has no tokenizer, so neither has the export. tokenizer_path adds one", model.Describe());
  return WithGivenChatTemplate(tokenizer, config);
}

void Export(Config config, const Pretrained& model, const Path& folder) {
  RequireNewFolder(folder);
  const std::optional<Tokenizer> tokenizer = TokenizerToExport(config, model);
  if (tokenizer) {
    const std::vector<int32_t> ids = EosIds(config, *tokenizer);
    config.eos_token_ids.clear();
    for (const int32_t id : ids) config.eos_token_ids.push_back(std::to_string(id));
  }

  const WeightMap map = AsInFiles(config, MapWeights(config, WriteHubConfig(config).model));
  const NamedArrays weights = LoadAsStored(config, model);
  const bool computed = std::ranges::any_of(map, [](const auto& entry) { return entry.second.Computed(); });
  if (computed && !config.IsSet("weight_dtype")) config.weight_dtype = "float32";
  const DType dtype = ParseDType(config.weight_dtype);

  std::vector<TensorSpec> tensors;
  for (const auto& [name, tensor] : map) tensors.push_back({name, tensor.learned ? dtype : kF32, tensor.shape()});
  ThreadPool pool;
  WriteWeightFiles(folder, tensors, [&](const std::string& name) { return map.at(name).Export(weights, dtype, pool); });
  if (HasEncoders(config)) SaveProcessor(config, folder);
  if (tokenizer) {
    HasEncoders(config) ? SaveForProcessor(config, *tokenizer, folder) : tokenizer->Save(folder);
    if (config.decoder_block == "qwen2" && config.weight_form != "transformers") {
      Log("warning: for a qwen2 model, AutoTokenizer splits text as Qwen does, whatever the file says. Unless this is "
          "Qwen's tokenizer, load it with PreTrainedTokenizerFast");
    }
  }
  // Last, so that a folder that was cut short does not load.
  const HubConfig files = WriteHubConfig(config, tokenizer ? &*tokenizer : nullptr);
  WriteFile(folder / "generation_config.json", files.generation_config_json);
  WriteFile(folder / "config.json", files.config_json);
  Log("Exported {} to {}, in {}", model.Describe(), folder.string(), config.weight_dtype);
}

}  // namespace weft
