#pragma once

#include <memory>
#include <optional>

#include "weft/config/config.h"
#include "weft/nn/weights.h"
#include "weft/tokenizer/tokenizer.h"

namespace weft {

// One of several adapters that are served at once: its part of the frozen adapter's rank.
struct ServedAdapter {
  std::string name;
  int64_t first = 0, end = 0;
};

// Trained weights, with the config and the tokenizer that go with them.
class Pretrained {
 public:
  // From a run's folder, one of its checkpoints, a Hugging Face folder, hf://owner/name[@revision] or PEFT's folder.
  // A checkpoint of MaxText's has no config, and takes `given` for its own.
  static std::unique_ptr<Pretrained> Open(const std::string& source, const Config& given = {});
  virtual ~Pretrained() = default;

  // To go on with a run. Open would present its adapters as frozen.
  static std::unique_ptr<Pretrained> OpenCheckpoint(const Path& folder);

  virtual std::string Describe() const = 0;
  virtual const Config& config() const = 0;
  virtual std::optional<Tokenizer> LoadTokenizer() const = 0;
  virtual std::vector<ServedAdapter> adapters() const {
    return {};
  }  // The first, if any, is the model as it was named.

  // Fills the weights of the model that `config` describes, or fails by naming the tensor that does not fit.
  // It reads little more than the pieces hold.
  virtual void LoadPieces(const Config& config, const NamedPieces& into) const = 0;
  void LoadWeights(const Config& config, const NamedArrays& into) const { LoadPieces(config, Whole(into)); }
};

// Gives each of `keys` that is unset in `config` its value in `from`.
void Adopt(Config& config, const Config& from, const std::vector<std::string_view>& keys);

// The same for all keys that say what the model is. One that is set otherwise gets a warning, or an error if it changes
// what the weights mean.
void AdoptModel(Config& config, const Config& from);

// The same for the keys that say how adapters are held. AdoptModel takes them only under LoRA, so that a run which
// trains all weights starts from merged ones.
void AdoptAdapters(Config& config, const Config& from);

// The first few of the ways in which weights do not fit a model, one on each line.
std::string ListFaults(Strings faults);

// The tokenizer that the weights were trained with. One named by tokenizer_path must be the same.
Tokenizer TokenizerFor(const Config& config, const Pretrained& pretrained);

// The longest sequence that the model is known to take. Fine-tuning on shorter rows does not change it.
int64_t ContextOf(const Config& config);

// The ids that end generation.
std::vector<int32_t> EosIds(const Config& config, const Tokenizer& tokenizer);

}  // namespace weft
