#include "weft/pretrained/served.h"

#include <algorithm>
#include <utility>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/checkpoint/checkpoint.h"
#include "weft/cluster/agree.h"
#include "weft/config/keys.h"
#include "weft/lora/adapted_model.h"
#include "weft/quant/packed_model.h"
#include "weft/quant/sparsity.h"
#include "weft/runtime/cpu/pack_matrix.h"

namespace weft {
namespace {

// Fills in the two serve_ keys, or leaves both empty if the weights stay plain.
Config Resolve(Config config, const Pretrained& model, bool packs_unasked) {
  const Config& stored = model.config();
  Require<UsageError>(stored.checkpoint_is_quantized || !config.checkpoint_is_quantized,
                      "checkpoint_is_quantized is true, but {} is not from save_quantized_params_path",
                      model.Describe());
  if (stored.checkpoint_is_quantized) {
    for (const std::string_view name : {"serve_weight_dtype", "serve_embedding_dtype"}) {
      const std::string saved = FindKey(name)->Get(stored);
      Require<UsageError>(!config.IsSet(name) || FindKey(name)->Get(config) == saved,
                          "{} was saved with {}={}. Leave that unset, or start from the original weights",
                          model.Describe(), name, saved);
    }
    config.serve_weight_dtype = stored.serve_weight_dtype;
    config.serve_embedding_dtype = stored.serve_embedding_dtype;
    config.checkpoint_is_quantized = true;
  }
  const bool asked =
      !(config.serve_weight_dtype + config.serve_embedding_dtype + config.save_quantized_params_path).empty();
  Require<UsageError>(!asked || config.quantization.empty(),
                      "quantization={} rounds the products as in training, which needs plain weights. To serve or save "
                      "packed ones, turn it off with `quantization=`, and set serve_weight_dtype",
                      config.quantization);
  Require<UsageError>(
      !asked || config.weight_sparsity_n == 0,
      "weights that are pruned as they are used cannot be packed. Serve what `weft export` makes of them");
  if (!asked && !(packs_unasked && config.quantization.empty() && config.weight_sparsity_n == 0)) return config;

  // A product would round its weights to a dtype of 16 bits anyway.
  const std::string& usual = config.dtype == "float32" ? config.weight_dtype : config.dtype;
  if (config.serve_embedding_dtype.empty()) {
    config.serve_embedding_dtype = config.serve_weight_dtype == "int4" ? "int8" : config.serve_weight_dtype;
  }
  if (config.serve_embedding_dtype.empty()) {
    config.serve_embedding_dtype = config.logits_dot_in_fp32 ? config.weight_dtype : usual;
  }
  if (config.serve_weight_dtype.empty()) config.serve_weight_dtype = usual;
  return config;
}

std::optional<Packing> PackingFor(const Config& config, const Weight& weight) {
  const bool head =
      weight.name == (config.logits_via_embedding ? "token_embedder/embedding" : "decoder/logits_dense/kernel");
  if (config.serve_weight_dtype.empty()) return std::nullopt;
  if (IsAdapter(weight.name)) {
    const Weight kernel{weight.name.substr(0, weight.name.rfind("/kernel_")) + "/kernel", weight.parameter};
    const bool plain = weight.name.find("/kernel_") != std::string::npos && IsPlainProjection(kernel);
    return plain ? std::optional(Packing::kFloat32) : std::nullopt;
  }
  if (!head && !IsPlainProjection(weight) && !IsOfExperts(weight)) return std::nullopt;
  return ParsePacking(head ? config.serve_embedding_dtype : config.serve_weight_dtype);
}

int64_t BytesOf(const Weight& weight) { return weight.parameter.type().bytes(); }

// Reads those of the model's weights that `into` has.
void LoadSome(const Config& config, const Pretrained& model, const Weights& all, const NamedArrays& into) {
  NamedPieces pieces;
  for (const Weight& weight : all) {
    pieces[weight.name] = into.contains(weight.name) ? Whole(into.at(weight.name))
                                                     : Pieces{weight.parameter.dtype(), weight.parameter.shape()};
  }
  model.LoadPieces(config, pieces);
}

void Pack(const Array& plain, const WeightMatrix& matrix, Packing packing, const NamedArrays& held, ThreadPool& pool) {
  const int64_t count = std::max<int64_t>(matrix.layers, 1) * std::max<int64_t>(matrix.experts, 1);
  const Weights packed = matrix.Packed(packing);
  for (int64_t i = 0; i < count; ++i) {
    const auto own = [&](const Array& array) {
      const int64_t width = array.shape().back();
      return array.Reshaped({count, array.count() / count / width, width}).Rows(i, i + 1);
    };
    std::vector<Array> parts;
    for (const Weight& part : packed) parts.push_back(own(held.at(part.name)));
    const cpu::PlainMatrix from{{own(plain).data(), plain.dtype()}, matrix.depth, matrix.columns, matrix.transposed};
    Require(cpu::PackMatrix(from, packing, parts, pool),
            "{} has a number that is not finite, or too large for {}: the weights are damaged or have diverged",
            matrix.name, Name(packing));
  }
}

void Save(Config config, const Pretrained& model, const NamedArrays& held) {
  const Path folder = std::exchange(config.save_quantized_params_path, "");
  const Tokenizer tokenizer = TokenizerFor(config, model);
  config.checkpoint_is_quantized = true;
  config.lora_weight_qtype.clear();
  config.max_target_length = std::max(config.max_target_length, model.config().max_target_length);
  NamedPieces pieces = Whole(held);
  for (auto& [name, whole] : pieces) whole.local[0].primary = cluster::IsFirst();
  SaveCheckpoint(folder, {.config = config.Values()}, pieces, {},
                 {.write_extras = [&](const Path& draft) { tokenizer.Save(draft); }});
  Log("Saved the weights to {}, in {} with the head in {}", folder.string(), config.serve_weight_dtype,
      config.serve_embedding_dtype);
}

NamedArrays Load(const Config& config, const Pretrained& model) {
  const std::string& folder = config.save_quantized_params_path;
  Require<UsageError>(folder.empty() || (!Inspect(folder).is_file() && ListFolder(folder).empty()),
                      "save_quantized_params_path={} already exists, and is not an empty folder. To use weights that "
                      "were saved there, name it as the model; to save anew, remove it or name another",
                      folder);
  Config form = config;
  if (!config.serve_weight_dtype.empty()) form.lora_weight_qtype.clear();
  const Weights plain = AdaptedWeights(form);
  Weights kept;
  Weights to_pack;
  for (const Weight& weight : plain) {
    const std::optional<Packing> packing = PackingFor(config, weight);
    std::ranges::copy(packing ? WeightMatrix(weight).Packed(*packing) : Weights{weight}, std::back_inserter(kept));
    if (packing && !config.checkpoint_is_quantized) to_pack.push_back(weight);
  }
  // Memory is taken as it is filled, so with the largest first the peak is little more than the result.
  std::ranges::sort(to_pack, std::greater(), BytesOf);
  int64_t needed = to_pack.empty() ? 0 : BytesOf(to_pack[0]);
  for (const Weight& weight : kept) needed += BytesOf(weight);
  Require(needed <= AvailableMemory(),
          "the weights need {} of memory, and {} is free. A smaller serve_weight_dtype needs less",
          DescribeBytes(needed), DescribeBytes(AvailableMemory()));

  NamedArrays held = AllocateWeights(kept);
  ThreadPool pool(config.threads > 0 ? static_cast<int>(config.threads) : AvailableCores());
  for (const Weight& weight : to_pack) {
    const NamedArrays one = AllocateWeights({weight});
    LoadSome(config, model, plain, one);
    Pack(one.at(weight.name), WeightMatrix(weight), *PackingFor(config, weight), held, pool);
  }
  LoadSome(config, model, config.checkpoint_is_quantized ? kept : plain, held);
  if (!folder.empty()) Save(config, model, held);
  return held;
}

}  // namespace

NamedArrays LoadServed(const Config& config, const Pretrained& model, const Backend& backend) {
  return Load(Resolve(config, model, !backend.compiles_slowly()), model);
}

Config AsLoaded(Config config, const NamedArrays& weights) {
  if (std::ranges::none_of(weights, [](const auto& weight) { return IsCoded(weight.first); })) {
    config.lora_weight_qtype.clear();
  }
  return config;
}

NamedArrays LoadScored(const Config& config, const Pretrained& model) {
  return Load(Resolve(config, model, false), model);
}

}  // namespace weft
