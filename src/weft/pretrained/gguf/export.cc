#include "weft/pretrained/gguf/export.h"

#include <algorithm>
#include <cstring>

#include "weft/base/log.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/gguf/architecture.h"
#include "weft/pretrained/gguf/vocabulary.h"
#include "weft/pretrained/hub_config.h"

namespace weft {
namespace {

using gguf::Encoding;
using gguf::FindEncoding;
using gguf::Placement;

Array PairNeighbours(const Array& halves, int64_t head) {
  Array pairs(halves.dtype(), halves.shape());
  const int64_t rows = halves.shape()[0], bytes = halves.bytes() / rows;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t within = row % head, from = row - within + within / 2 + within % 2 * (head / 2);
    std::memcpy(pairs.data() + row * bytes, halves.data() + from * bytes, bytes);
  }
  return pairs;
}

// Vectors and positions are added and multiplied by element, which llama.cpp does in float32.
const Encoding& EncodingOf(const Config& config, const Placement& placement, const Encoding& usual) {
  if (placement.tensor.vector || placement.name.starts_with("position_embd")) return FindEncoding("float32");
  const Encoding* encoding = &usual;
  if (!placement.name.starts_with("blk.")) {
    if (usual.name == "int4") encoding = &FindEncoding("int8");
    if (!config.serve_embedding_dtype.empty()) encoding = &FindEncoding(config.serve_embedding_dtype);
  }
  const int64_t columns = placement.tensor.shape().back();
  Require(columns % encoding->block == 0, "GGUF's {} needs rows that are a multiple of {} long, and those of {} are {}",
          encoding->name, encoding->block, placement.name, columns);
  return *encoding;
}

}  // namespace

void ExportGguf(Config config, const Pretrained& model, const Path& file) {
  Require<UsageError>(file.has_filename() && !Inspect(file).exists(),
                      "{} already exists, or is a folder. Name a new file, such as model.gguf", file.string());
  config = RequireTextOnly(config, "GGUF");
  const Config theirs = WriteHubConfig(config).model;
  gguf::Fields fields;
  gguf::AddArchitecture(theirs, fields);
  if (const std::optional<Tokenizer> tokenizer = TokenizerToExport(config, model)) {
    gguf::AddVocabulary(config, *tokenizer, fields);
  } else {
    fields.Text("tokenizer.ggml.model", "none");
  }

  const std::vector<Placement> placements = gguf::PlaceWeights(theirs, MapWeights(config, theirs));
  const bool computed =
      std::ranges::any_of(placements, [](const Placement& p) { return !p.tensor.vector && p.tensor.Computed(); });
  if (computed && !config.IsSet("weight_dtype")) config.weight_dtype = "float32";
  const Encoding& usual =
      FindEncoding(config.serve_weight_dtype.empty() ? config.weight_dtype : config.serve_weight_dtype);
  fields.Count("general.file_type", usual.file_type);
  fields.Count("general.quantization_version", 2);

  NamedArrays weights;
  ThreadPool pool;
  std::vector<gguf::Tensor> tensors;
  for (const Placement& placement : placements) {
    tensors.push_back(
        {placement.name, placement.tensor.shape(), &EncodingOf(config, placement, usual), [&](DType dtype) {
           const Array array = placement.tensor.Export(weights, dtype, pool);
           return placement.paired_head > 0 ? PairNeighbours(array, placement.paired_head) : array;
         }});
  }
  const std::vector<float> divisors = gguf::FrequencyDivisors(theirs);
  if (const Shape shape{std::ssize(divisors)}; !divisors.empty()) {
    tensors.push_back({"rope_freqs.weight", shape, &FindEncoding("float32"),
                       [&divisors, shape](DType) { return Array::Floats(shape, divisors); }});
  }
  weights = LoadAsStored(config, model);
  gguf::WriteFile(file, fields, tensors);
  Log("Exported {} to {}, in {}", model.Describe(), file.string(), usual.name);
}

}  // namespace weft
