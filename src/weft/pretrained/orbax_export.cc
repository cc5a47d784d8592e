#include "weft/pretrained/orbax_export.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "weft/base/log.h"
#include "weft/checkpoint/orbax/folder.h"
#include "weft/checkpoint/orbax/tree.h"
#include "weft/models/model.h"
#include "weft/models/parts.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/maxtext_config.h"
#include "weft/pretrained/orbax_layout.h"
#include "weft/pretrained/weight_map.h"

namespace weft {
namespace {

constexpr std::string_view kRoot = "params/params/";
constexpr const char* kKeysFile = "keys.txt";

// The way between two forms leads through transformers' tensors. It sets the dtype of `to`, unless the user has.
NamedArrays Convert(const NamedArrays& weights, const Config& from, Config& to) {
  const WeightMap out = MapWeights(from, from);
  const WeightMap in = MapWeights(to, from);
  const bool computed = std::ranges::any_of(in, [](const auto& entry) { return entry.second.Computed(); });
  if (computed && !to.IsSet("weight_dtype")) to.weight_dtype = "float32";
  NamedArrays converted = AllocateWeights(ModelWeights(to));
  const NamedPieces into = Whole(converted);
  ThreadPool pool;
  for (const auto& [name, tensor] : in) {
    const Array whole = out.at(name).Export(weights, kF32, pool);
    const auto read = [&](const Shape& offset, const Shape& shape) {
      const Piece box{Array(kF32, shape), offset};
      CopyOverlap(Whole(whole).local[0], box);
      return box.array;
    };
    tensor.Import(read, into, pool);
  }
  return converted;
}

}  // namespace

void ExportOrbax(Config config, const Pretrained& model, const Path& folder) {
  RequireNewFolder(folder);
  config = RequireTextOnly(config, "Orbax");
  if (config.force_unroll) config.scan_layers = false;
  auto [target, keys, lost] = WriteMaxTextConfig(config);
  Require<UsageError>(KnowsMaxTextsLayout(target), "Weft does not write Orbax checkpoints of decoder_block={}",
                      target.decoder_block);
  Require<UsageError>(lost.empty(), "MaxText cannot express this model: it has no {} with {}", target.decoder_block,
                      lost);
  const std::map<std::string, OrbaxWeight> layout = OrbaxLayout(target);
  Require<UsageError>(!target.scan_layers || target.num_decoder_layers % target.inhomogeneous_layer_cycle_interval == 0,
                      "MaxText scans {} only in whole cycles of layers. Set scan_layers=false", target.decoder_block);
  const std::optional<Tokenizer> tokenizer =
      config.tokenizer_path.empty() ? model.LoadTokenizer() : TokenizerFor(config, model);
  NamedArrays weights = LoadAsStored(config, model);
  if (InTransformersForm(config) || config.decoder_block != target.decoder_block)
    weights = Convert(weights, config, target);

  const DType dtype = ParseDType(target.weight_dtype);
  std::vector<TensorSpec> arrays;
  for (const auto& [name, weight] : layout) arrays.push_back({std::string(kRoot) + name, dtype, weight.shape});
  const auto make = [&](const std::string& name) {
    const OrbaxWeight& weight = layout.at(name.substr(kRoot.size()));
    Array array = weights.at(weight.ours);
    if (weight.row) array = array.Rows(*weight.row, *weight.row + 1).Reshaped(weight.shape);
    if (weight.swapped) array = orbax::SwapFirstAxes(array);
    return array.dtype() == dtype ? array : array.As(dtype);
  };
  MakeFolder(folder);
  if (tokenizer) tokenizer->Save(folder);
  WriteFile(folder / kKeysFile, fmt::format("{}\n", fmt::join(keys, "\n")));
  orbax::WriteCheckpoint(folder, arrays, make, fmt::format(R"({{"scan_layers": {}}})", target.scan_layers),
                         {.ocdbt = config.checkpoint_storage_use_ocdbt && config.IsSet("checkpoint_storage_use_ocdbt"),
                          .zarr3 = config.checkpoint_storage_use_zarr3});

  for (std::string& key : keys) {
    if (key.find('[') != key.npos) key = fmt::format("'{}'", key);
  }
  const Path items = (IsUrl(folder) ? folder : absolute(folder)) / orbax::kUsualItem;
  Log("Exported {} to {}, in {}. MaxText loads it with these keys, which {} lists too:\n  load_parameters_path={} {}",
      model.Describe(), folder.string(), target.weight_dtype, kKeysFile, items.string(), fmt::join(keys, " "));
}

}  // namespace weft
