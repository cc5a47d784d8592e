#include "weft/pretrained/peft.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "weft/base/log.h"
#include "weft/base/text.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/hub/source.h"
#include "weft/models/parts.h"
#include "weft/pretrained/export.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/peft_config.h"
#include "weft/pretrained/weight_map.h"

namespace weft {
namespace {

constexpr const char* kConfigFile = "adapter_config.json";
constexpr const char* kWeightsFile = "adapter_model.safetensors";
constexpr int64_t kMostAdapterConfigBytes = 1 << 20;
constexpr std::string_view kWeight = ".weight";

std::string TensorName(const std::string& module, char factor) {
  return fmt::format("base_model.model.{}.lora_{}.weight", module, factor);
}

// One of transformers' linear modules, which is a layer of one or more of our projections.
struct Linear {
  HubTensor tensor;
  Projections projections;  // One for each band.

  // PEFT's A [rank, inputs] and B [outputs, rank] for a band, as tensors of our factors "a" and "b". B's other rows are
  // left alone.
  std::pair<HubTensor, HubTensor> Factors(size_t index, int64_t rank) const {
    HubTensor::Band band = tensor.bands[index];
    const int64_t matrix = band.start / (tensor.rows * band.stride);
    band.weight = "b";
    band.start = matrix * rank * band.stride + band.start % band.stride;
    const HubTensor::Band whole{.weight = "a", .start = matrix * tensor.rows * rank, .stride = rank, .columns = rank};
    return {{.rows = tensor.rows, .columns = rank, .transposed = true, .bands = {whole}},
            {.rows = rank, .columns = tensor.columns, .transposed = true, .bands = {band}}};
  }
};

std::map<std::string, Linear> LinearsOf(const Config& config) {
  const Projections projections = ProjectionsOf(config);
  std::map<std::string, Linear> linears;
  for (const auto& [name, tensor] :
       MapWeights(config, InTransformersForm(config) ? config : WriteHubConfig(config).model)) {
    Linear linear{tensor};
    for (const HubTensor::Band& band : tensor.bands) {
      const auto found = std::ranges::find(projections, band.weight, [](const auto& p) { return p.kernel.name; });
      if (found != projections.end()) linear.projections.push_back(*found);
    }
    if (linear.projections.size() != tensor.bands.size() || !name.ends_with(kWeight)) continue;
    linears[name.substr(0, name.size() - kWeight.size())] = linear;
  }
  return linears;
}

PeftConfig ConfigOf(const Source& source) {
  const std::string text = ReadText(source.Get(kConfigFile), kMostAdapterConfigBytes);
  try {
    return ReadPeftConfig(text);
  } catch (const Error& error) {
    Fail("cannot use the {} of {}: {}", kConfigFile, source.name(), error.what());
  }
}

// `part` at that place among zeros.
Array Padded(const Array& part, Shape offset, const Shape& shape) {
  const Array whole(kF32, shape);
  CopyOverlap({part, std::move(offset)}, Whole(whole).local[0]);
  return whole;
}

void Import(const HubTensor& tensor, const Array& theirs, const Array& ours, ThreadPool& pool) {
  const auto read = [&](const Shape& offset, const Shape& shape) {
    return Padded(theirs, {-offset[0], -offset[1]}, shape);
  };
  tensor.Import(read, {{tensor.bands[0].weight, Whole(ours)}}, pool);
}

// The tensors of an adapter's file, each of which must be taken.
class Contents {
 public:
  explicit Contents(const Source& source) : name_(source.name()), file_(source.Get(kWeightsFile)) {
    constexpr std::string_view kLevel = "language_model.";  // Of a model with images.
    for (const std::string& stored : std::views::keys(file_.entries())) {
      std::string usual = stored;
      if (const size_t level = usual.find(kLevel); level != usual.npos) usual.erase(level, kLevel.size());
      Require(left_.emplace(usual, stored).second, "{} has tensor '{}' under two names", name_, usual);
    }
    Require(!left_.empty(), "{} has no tensors in {}", name_, kWeightsFile);
  }

  bool Has(const std::string& name) const { return left_.contains(name); }

  std::optional<Array> Take(const std::string& name, const Shape& shape) {
    const auto stored = left_.extract(name);
    const SafetensorsReader::Entry* entry = stored ? &file_.entries().at(stored.mapped()) : nullptr;
    if (entry == nullptr || entry->shape != shape || !entry->dtype || !IsFloat(*entry->dtype)) {
      faults_.push_back(fmt::format("tensor '{}' is {}, and should be like {}", name,
                                    entry != nullptr ? entry->Describe() : "missing", Describe(kF32, shape)));
      return std::nullopt;
    }
    Array array = file_.Read(stored.mapped()).As(kF32);
    Require(std::ranges::all_of(array.floats(), [](float x) { return std::isfinite(x); }),
            "tensor '{}' of {} has a number that is not finite", name, name_);
    return array;
  }

  void Finish() {
    for (const std::string& stored : std::views::values(left_)) {
      faults_.push_back(fmt::format("tensor '{}' is no factor of a projection in the model's layers", stored));
    }
    Require(faults_.empty(), "the adapter {} does not fit the model:\n  {}", name_, ListFaults(faults_));
  }

 private:
  std::string name_;
  SafetensorsReader file_;
  std::map<std::string, std::string> left_;  // The file's name for each.
  Strings faults_;
};

// The last parts of their names if those select just these modules, as is usual, and otherwise the whole names.
Strings TargetsAmong(const std::map<std::string, Linear>& linears, const std::set<std::string>& chosen) {
  const auto last = [](const std::string& name) { return name.substr(name.rfind('.') + 1); };
  std::set<std::string> endings;
  for (const std::string& name : chosen) endings.insert(last(name));
  const auto selected =
      std::ranges::count_if(linears, [&](const auto& entry) { return endings.contains(last(entry.first)); });
  const std::set<std::string>& names = selected == std::ssize(chosen) ? endings : chosen;
  return {names.begin(), names.end()};
}

}  // namespace

bool IsPeftFolder(const Path& folder) { return Inspect(folder / kConfigFile).exists(); }

std::string BaseOfPeft(const Path& folder) {
  const std::string base = ConfigOf(Source(folder.string())).base;
  Require<UsageError>(!base.empty() && !IsPeftFolder(base),
                      "{0} is an adapter that names no base model. Name that, and set hf_lora_adapter_path={0}",
                      folder.string());
  return base.starts_with('/') || Inspect(base).exists() ? base : "hf://" + base;
}

Adapter ReadPeft(const std::string& name, const Config& model) {
  const Source source(name);
  const PeftConfig config = ConfigOf(source);
  Contents tensors(source);
  std::map<std::string, Linear> linears = LinearsOf(model);
  std::erase_if(linears, [&](const auto& entry) { return !tensors.Has(TensorName(entry.first, 'A')); });

  Adapter adapter;
  for (const std::string& module : std::views::keys(linears)) {
    if (config.Rank(module) <= adapter.rank) continue;
    adapter.rank = config.Rank(module);
    adapter.scale = config.Scale(module);
  }
  ThreadPool pool;
  std::map<std::pair<std::string, int64_t>, Array> placed;  // Each A, by our kernel and its place there.
  for (const auto& [module, linear] : linears) {
    const auto a = tensors.Take(TensorName(module, 'A'), {config.Rank(module), linear.tensor.rows});
    const auto b = tensors.Take(TensorName(module, 'B'), {linear.tensor.columns, config.Rank(module)});
    if (!a || !b) continue;
    const auto factor = static_cast<float>(config.Scale(module) / adapter.scale);
    for (float& number : b->floats()) number *= factor;
    for (size_t i = 0; i < linear.projections.size(); ++i) {
      const Projection& projection = linear.projections[i];
      const auto [first, second] = linear.Factors(i, adapter.rank);
      const Array& earlier = placed.try_emplace({projection.kernel.name, first.bands[0].start}, *a).first->second;
      Require(std::ranges::equal(earlier.floats(), a->floats()),
              "{} has an adapter for each part of {}, which is one kernel here. Merge it in PEFT", name,
              projection.module());
      Import(first, *a, adapter.Of(projection).a, pool);
      Import(second, *b, adapter.Of(projection).b, pool);
    }
  }
  tensors.Finish();
  return adapter;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the exports to all formats have one signature.
void ExportPeft(Config config, const Pretrained& model, const Path& folder) {
  RequireNewFolder(folder);
  Adapter adapter = AdapterOf(model);
  Require<UsageError>(adapter.rank > 0, "{} has no adapter: it was not trained with lora_rank. Leave out --format",
                      model.Describe());
  Require<UsageError>(
      config.decoder_block != "deepseek4",
      "PEFT does not know DeepSeek V4's modules by the names in its files. Leave out --format, to merge");
  const std::string& base = config.lora_base_model;
  const auto alpha = [&](int64_t rank) { return adapter.scale * static_cast<double>(rank); };
  PeftConfig peft{.base = base.substr(Source::IsHub(base) ? base.find("//") + 2 : 0),
                  .rank = adapter.rank,
                  .alpha = alpha(adapter.rank)};

  const std::map<std::string, Linear> linears = LinearsOf(config);
  std::set<std::string> chosen;
  std::set<std::string> written;
  NamedArrays tensors;
  ThreadPool pool;
  for (const auto& [module, linear] : linears) {
    std::vector<size_t> bands;
    for (size_t i = 0; i < linear.projections.size(); ++i) {
      if (adapter.modules.contains(linear.projections[i].module())) bands.push_back(i);
    }
    if (bands.empty()) continue;
    // Where several of ours are one of theirs, each has its own part of a larger rank.
    const int64_t rank = std::ssize(bands) * adapter.rank;
    const Piece a = Whole(tensors[TensorName(module, 'A')] = Array(kF32, {rank, linear.tensor.rows})).local[0];
    const Piece b = Whole(tensors[TensorName(module, 'B')] = Array(kF32, {linear.tensor.columns, rank})).local[0];
    for (int64_t i = 0; i < std::ssize(bands); ++i) {
      const Adapter::Factors& ours = adapter.Of(linear.projections[bands[i]]);
      const auto [first, second] = linear.Factors(bands[i], adapter.rank);
      CopyOverlap({first.Export({{"a", ours.a}}, kF32, pool), {i * adapter.rank, 0}}, a);
      CopyOverlap({second.Export({{"b", ours.b}}, kF32, pool), {0, i * adapter.rank}}, b);
      written.insert(ours.projection.module());
    }
    chosen.insert(module);
    peft.inputs_first = peft.inputs_first || !linear.tensor.transposed;
    if (rank == adapter.rank) continue;
    peft.ranks.emplace_back(module, rank);
    peft.alphas.emplace_back(module, alpha(rank));
  }
  for (const std::string& module : std::views::keys(adapter.modules)) {
    Require<UsageError>(
        written.contains(module),
        "transformers has no linear module for {}, so its adapter can only be merged. Leave out --format", module);
  }
  peft.targets = TargetsAmong(linears, chosen);

  const std::optional<Tokenizer> tokenizer = TokenizerToExport(config, model);
  MakeFolder(folder);
  WriteSafetensors(folder / kWeightsFile, tensors);
  if (tokenizer) tokenizer->Save(folder);
  WriteFile(folder / kConfigFile, WritePeftConfig(peft));  // Last, so that a folder that was cut short does not load.
  Log("Exported the adapter of {} to {}. It has rank {}, and is for {}", model.Describe(), folder.string(),
      adapter.rank, base.empty() ? "weights that were never loaded" : base);
  if (!config.lora_weight_qtype.empty()) Log("note: it was trained over that model in {}", config.lora_weight_qtype);
}

}  // namespace weft
