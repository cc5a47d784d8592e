#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/config/presets.h"
#include "weft/models/family.h"
#include "weft/models/model.h"
#include "weft/report/table.h"

namespace weft {
namespace {

std::string ListPresets() {
  TableRows rows{
      {"model_name", "family", "parameters", "layers", "width", "heads", "kv heads", "head", "MLP", "vocab"}};
  for (const std::string_view name : PresetNames()) {
    const Config c = LoadConfig("models", Strings{fmt::format("model_name={}", name)});
    auto& row = rows.emplace_back(Strings{c.model_name, c.decoder_block, WithCommas(CountParameters(ModelWeights(c)))});
    for (const int64_t size :
         {CountLayers(c), c.emb_dim, c.num_query_heads, c.num_kv_heads, c.head_dim, c.mlp_dim, c.vocab_size}) {
      row.push_back(std::to_string(size));
    }
  }
  return FormatTable(rows, 2);
}

// Weft stacks layers on the first axis, and MaxText on the second.
Shape MaxTextShape(const Tensor& parameter) {
  Shape shape = parameter.shape();
  if (shape.size() > 1 && parameter.type().axis(0) == kLayersAxis) std::swap(shape[0], shape[1]);
  return shape;
}

std::string DescribeModel(const Config& config) {
  Weights weights = ModelWeights(config);
  std::ranges::sort(weights, {}, &Weight::name);
  TableRows rows{{"weight", "shape", "parameters"}};
  for (const Weight& weight : weights) {
    rows.push_back({weight.name, fmt::format("({})", fmt::join(MaxTextShape(weight.parameter), ", ")),
                    WithCommas(weight.parameter.count())});
  }
  return fmt::format("{}\n{} parameters\n{:.4f} TFLOPs a training step, on {} x {} tokens\n", FormatTable(rows, 2),
                     WithCommas(CountParameters(weights)), CountFlops(config).total() / 1e12, config.StepRows(),
                     config.max_target_length);
}

}  // namespace

int ModelsCommand(std::span<const std::string> args) {
  std::cout << (args.empty() ? ListPresets() : DescribeModel(ReadModelConfig("models", {args.begin(), args.end()})));
  return 0;
}

}  // namespace weft
