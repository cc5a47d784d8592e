#include "weft/pretrained/with_adapters.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "weft/checkpoint/checkpoint.h"
#include "weft/hub/source.h"
#include "weft/lora/adapted_model.h"
#include "weft/pretrained/peft.h"
#include "weft/pretrained/recode.h"

namespace weft {
namespace {

constexpr int64_t kMostServedRank = 4096;  // Every token pays for all of it.

std::string PatternOf(const Adapter& adapter) {
  std::set<std::string> endings;
  for (const std::string& module : std::views::keys(adapter.modules)) endings.insert(LastParts(module));
  return fmt::to_string(fmt::join(endings, "|"));
}

class Adapted final : public Pretrained {
 public:
  Adapted(std::unique_ptr<Pretrained> stored, Config config, const std::vector<Adapter>& frozen, Adapter restored,
          std::string peft, std::vector<ServedAdapter> served = {})
      : stored_(std::move(stored)),
        config_(std::move(config)),
        frozen_(Join(frozen)),
        restored_(std::move(restored)),
        peft_(std::move(peft)),
        served_(std::move(served)) {
    config_.lora_frozen_rank = frozen_.rank;
    config_.lora_frozen_modules.clear();
    std::ranges::copy(std::views::keys(frozen_.modules), std::back_inserter(config_.lora_frozen_modules));
    config_.lora_rank = restored_.rank;
    config_.lora_alpha = restored_.scale * static_cast<double>(restored_.rank);
    config_.lora_module_path = PatternOf(restored_);
  }

  std::string Describe() const override { return stored_->Describe(); }
  const Config& config() const override { return config_; }
  std::optional<Tokenizer> LoadTokenizer() const override {
    const bool own = !peft_.empty() && Source(peft_).Has("tokenizer.json");  // It may have another chat template.
    return own ? Tokenizer::Load(Source(peft_)) : stored_->LoadTokenizer();
  }
  std::vector<ServedAdapter> adapters() const override { return served_; }

  void LoadPieces(const Config& config, const NamedPieces& into) const override {
    const bool holds_trained = std::ranges::any_of(std::views::keys(into), IsTrainedAdapter);
    const bool holds_frozen = std::ranges::any_of(
        std::views::keys(into), [](const std::string& name) { return IsAdapter(name) && !IsTrainedAdapter(name); });
    Require<UsageError>(!holds_frozen || (config.lora_frozen_rank == frozen_.rank &&
                                          config.lora_frozen_modules == config_.lora_frozen_modules),
                        "lora_frozen_rank and lora_frozen_modules are not those of {}. Leave them unset", Describe());
    std::vector<Adapter> merged;
    if (holds_frozen) {
      Place(frozen_, kFrozenAdapter, into);
    } else {
      merged.push_back(frozen_);
    }
    if (holds_trained) {
      Weights trained = AdaptedWeights(config);
      std::erase_if(trained, [&](const Weight& w) { return !IsTrainedAdapter(w.name) || !into.contains(w.name); });
      InitializeWeights(trained, config.init_weights_seed, into);
      Place(restored_, kTrainedAdapter, into);
    } else {
      merged.push_back(restored_);
    }
    LoadBase(*stored_, config, Join(merged), into);
  }

 private:
  static void Place(const Adapter& adapter, std::string_view kind, const NamedPieces& into) {
    for (const auto& [module, factors] : adapter.modules) {
      for (const auto& [letter, array] : {std::pair('a', factors.a), std::pair('b', factors.b)}) {
        const auto found = into.find(fmt::format("{}{}{}", factors.projection.kernel.name, kind, letter));
        Require<UsageError>(found != into.end() && found->second.shape == array.shape(),
                            "the adapter of {} has no place in this model. Leave lora_module_path and the model's "
                            "sizes unset",
                            module);
        for (const Piece& piece : found->second.local) CopyOverlap(Whole(array).local[0], piece);
      }
    }
  }

  std::unique_ptr<Pretrained> stored_;
  Config config_;
  Adapter frozen_, restored_;
  std::string peft_;  // Where the frozen adapter is from, if it is PEFT's.
  std::vector<ServedAdapter> served_;
};

Adapter Restore(const Config& model, const Config& given) {
  const std::string& path = given.lora_restore_path;
  if (path.empty()) return {};
  const bool peft = Source::IsHub(path) || IsPeftFolder(path);
  Adapter adapter = peft ? ReadPeft(path, model) : AdapterOf(*Pretrained::OpenCheckpoint(FindCheckpoint(path)));
  Require<UsageError>(adapter.rank > 0, "lora_restore_path: {} has no adapter", path);
  const double alpha = adapter.scale * static_cast<double>(adapter.rank);
  Require<UsageError>((given.lora_rank == 0 || given.lora_rank == adapter.rank) &&
                          (given.lora_alpha == 0 || std::abs(given.lora_alpha / alpha - 1) < 1e-9),
                      "the adapter of lora_restore_path has lora_rank={} and lora_alpha={}. Leave those unset",
                      adapter.rank, alpha);
  return adapter;
}

}  // namespace

std::unique_ptr<Pretrained> WithAdapters(std::unique_ptr<Pretrained> stored, const std::string& source,
                                         const Config& given) {
  Config config = stored->config();
  const bool has_own = config.lora_rank + config.lora_frozen_rank > 0;
  const int count =
      (has_own ? 1 : 0) + (given.hf_lora_adapter_path.empty() ? 0 : 1) + (given.lora_restore_path.empty() ? 0 : 1);
  Require<UsageError>(
      count <= 1,
      "an adapter is added to the model that it was trained on, so give only one of hf_lora_adapter_path, "
      "lora_restore_path, and a model that has adapters");
  if (has_own && config.checkpoint_is_quantized) return stored;
  if (!has_own && (count > 0 || given.lora_rank > 0)) {
    config.lora_base_model = Source::IsHub(source) || IsUrl(source) ? source : absolute(Path(source)).string();
  }
  const Adapter frozen =
      given.hf_lora_adapter_path.empty() ? AdapterOf(*stored) : ReadPeft(given.hf_lora_adapter_path, config);
  Adapter restored = Restore(config, given);
  return std::make_unique<Adapted>(std::move(stored), config, std::vector{frozen}, std::move(restored),
                                   given.hf_lora_adapter_path);
}

std::unique_ptr<Pretrained> WithServedAdapters(std::unique_ptr<Pretrained> model, Config& config) {
  const std::string& folder = config.lora_input_adapters_path;
  if (folder.empty()) return model;
  Require<UsageError>(
      config.save_quantized_params_path.empty(),
      "save_quantized_params_path saves one model: leave lora_input_adapters_path out until it is saved");
  std::vector<Adapter> adapters{AdapterOf(*model)};
  std::vector<ServedAdapter> served{{config.served_model_name, 0, adapters[0].rank}};
  for (const FileInfo& entry : ListFolder(folder)) {
    const std::string name = entry.path.filename();
    if (!entry.is_folder() || name.starts_with('.')) continue;
    Require<UsageError>(name != config.served_model_name,
                        "the adapter {} has the model's own name. Rename it, or set served_model_name", name);
    const int64_t first = served.back().end;
    served.push_back({name, first, first + adapters.emplace_back(ReadPeft(entry.path, model->config())).rank});
    Require<UsageError>(served.back().end <= kMostServedRank, "the ranks of the adapters in {} add up to more than {}",
                        folder, kMostServedRank);
  }
  Require<UsageError>(served.size() > 1,
                      "lora_input_adapters_path={} has no folders, and each adapter needs one. hf_lora_adapter_path "
                      "takes a single adapter",
                      folder);
  const Config theirs = model->config();
  model = std::make_unique<Adapted>(std::move(model), theirs, adapters, Adapter(), "", served);
  config.lora_rank = 0;
  config.lora_frozen_rank = model->config().lora_frozen_rank;
  config.lora_frozen_modules = model->config().lora_frozen_modules;
  return model;
}

}  // namespace weft
