#include "weft/pretrained/orbax_model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <exception>
#include <ranges>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/base/thread_pool.h"
#include "weft/checkpoint/orbax/tree.h"
#include "weft/models/checks.h"
#include "weft/models/parts.h"
#include "weft/pretrained/maxtext_config.h"
#include "weft/pretrained/orbax_layout.h"

namespace weft {
namespace {

constexpr int kMostThreads = 16;

// Where Linen's state has the weights, and then where NNX's and the post-training libraries' have them.
std::string RootOf(const orbax::Tree& tree) {
  const Strings names = tree.Names();
  for (const std::string root : {"params/params/", "params/", "model/", "base/", ""}) {
    const auto is_inside = [&](const std::string& name) { return name.starts_with(root + "decoder/"); };
    if (std::ranges::any_of(names, is_inside)) return root;
  }
  Fail("{} is an Orbax checkpoint, but not of a MaxText model: its {} arrays{} include no decoder",
       tree.folder().string(), names.size(), names.empty() ? "" : fmt::format(", such as '{}',", names[0]));
}

// NNX wraps each array in a variable, and may keep unscanned layers in a list.
std::string UsualName(std::string name) {
  constexpr std::string_view kVariable = "/value";
  constexpr std::string_view kList = "decoder/layers/";
  if (name.ends_with(kVariable)) name.resize(name.size() - kVariable.size());
  if (name.starts_with(kList) && std::isdigit(static_cast<unsigned char>(name[kList.size()])) != 0)
    name[kList.size() - 1] = '_';
  return name;
}

// Random state, and what serves only images.
bool IsHarmlessInOrbax(std::string_view name) {
  return name.find("/rngs/") != name.npos || name.starts_with("rngs/") || name.starts_with("vision_encoder/");
}

// The shapes would not show these.
void CheckIsMaxTexts(const Config& config) {
  Require<UsageError>(!InTransformersForm(config),
                      "an Orbax checkpoint has MaxText's form of weights. Leave weight_form unset");
  Require<UsageError>(config.decoder_block != "gpt2",
                      "MaxText has no gpt2, and its norms differ. Set decoder_block=gpt3");
  Require<UsageError>(KnowsMaxTextsLayout(config),
                      "Weft does not read Orbax checkpoints of decoder_block={}. Convert it to Hugging Face's format "
                      "with MaxText, and name that",
                      config.decoder_block);
  if (const std::string lost = WriteMaxTextConfig(config).lost; !lost.empty()) {
    Log("warning: MaxText does not follow {} in this model and Weft does, so their results will differ", lost);
  }
  if (config.model_name == "llama3.3-70b" && config.rope_type != "default") {
    Log("warning: MaxText's llama3.3-70b has rope_type=default. Set that, if MaxText trained these "
        "weights");
  }
}

// What the pieces of a stack hold of one of its layers.
std::vector<Piece> PiecesOfRow(const std::vector<Piece>& pieces, int64_t row) {
  std::vector<Piece> parts;
  for (const auto& [array, offset, primary] : pieces) {
    const int64_t own = row - offset[0];
    if (own < 0 || own >= array.shape()[0]) continue;
    parts.push_back({array.Rows(own, own + 1).Reshaped({array.shape().begin() + 1, array.shape().end()}),
                     {offset.begin() + 1, offset.end()}});
  }
  return parts;
}

// Calls body(i) for each i below `count`, and throws what the first to fail threw.
template <class Body>
void InParallel(int threads, int64_t count, const Body& body) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<bool> failed = false;
  ThreadPool(threads).For(count, [&](int64_t i, int /*thread*/) {
    try {
      if (!failed) body(i);
    } catch (...) {
      failures[i] = std::current_exception();
      failed = true;
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

class OrbaxModel final : public Pretrained {
 public:
  OrbaxModel(const Path& folder, Config config) : tree_(folder), config_(std::move(config)) {
    CheckIsMaxTexts(config_);
    const std::string root = RootOf(tree_);
    for (const std::string& name : tree_.Names()) {
      if (!name.starts_with(root) || IsHarmlessInOrbax(name.substr(root.size()))) continue;
      arrays_.push_back({UsualName(name.substr(root.size())), name});
    }
    InParallel(std::min(AvailableCores(), kMostThreads), std::ssize(arrays_),
               [&](int64_t i) { arrays_[i].layout = tree_.LayoutOf(arrays_[i].stored); });
    Match(config_);
    const DType first = arrays_[0].layout.type.dtype;
    const bool same =
        std::ranges::all_of(arrays_, [&](const Stored& array) { return array.layout.type.dtype == first; });
    config_.weight_dtype = Name(same ? first : kF32);
    // The checkpoint does not say what it was trained on, and the default may be more than it has positions for.
    config_.max_target_length = std::min(config_.max_target_length, LongestContext(config_));
  }

  std::string Describe() const override { return tree_.folder().string(); }
  const Config& config() const override { return config_; }

  // MaxText keeps none, but an export of Weft's does.
  std::optional<Tokenizer> LoadTokenizer() const override {
    const Path step = tree_.folder().parent_path();
    return Inspect(step / "tokenizer.json").is_file() ? std::optional(Tokenizer::Load(step)) : std::nullopt;
  }

  void LoadPieces(const Config& config, const NamedPieces& into) const override {
    const std::map<std::string, OrbaxWeight> layout = Match(config);
    InParallel(Threads(), std::ssize(arrays_), [&](int64_t i) {
      const OrbaxWeight& weight = layout.at(arrays_[i].name);
      const std::vector<Piece>& pieces = into.at(weight.ours).local;
      tree_.ReadInto(arrays_[i].stored, weight.row ? PiecesOfRow(pieces, *weight.row) : pieces, weight.swapped);
    });
  }

 private:
  struct Stored {
    std::string name;
    std::string stored;
    orbax::ZarrLayout layout;
  };

  // Each holds a chunk twice over, and MaxText's chunks reach 2 GiB.
  int Threads() const {
    int64_t largest = 1;
    for (const Stored& array : arrays_)
      largest = std::max(largest, Count(array.layout.chunk) * array.layout.type.bytes);
    return static_cast<int>(
        std::clamp<int64_t>(AvailableMemory() / 16 / largest, 1, std::min(AvailableCores(), kMostThreads)));
  }

  std::map<std::string, OrbaxWeight> Match(Config config) const {
    config.param_scan_axis = config_.param_scan_axis;
    config.scan_layers =
        std::ranges::none_of(arrays_, [](const Stored& array) { return array.name.starts_with("decoder/layers_0/"); });
    std::map<std::string, OrbaxWeight> layout = OrbaxLayout(config);
    std::map<std::string, OrbaxWeight> lacking = layout;
    Strings faults;
    for (const auto& [name, stored, zarr] : arrays_) {
      const auto found = lacking.extract(name);
      if (!found) {
        faults.push_back(fmt::format("array '{}' is extra", stored));
      } else if (zarr.shape != found.mapped().shape || !IsFloat(zarr.type.dtype)) {
        faults.push_back(fmt::format("array '{}' is {}[{}], and should be floats of shape [{}]", stored, zarr.type.name,
                                     fmt::join(zarr.shape, ", "), fmt::join(found.mapped().shape, ", ")));
      }
    }
    for (const std::string& name : std::views::keys(lacking))
      faults.push_back(fmt::format("array '{}' is missing", name));
    Require<UsageError>(
        faults.empty(),
        "the weights of {} do not fit the model:\n  {}\nAn Orbax checkpoint does not say what its model "
        "is. Give the config that MaxText had: its file, or model_name and the model's other keys, with "
        "param_scan_axis if that was set",
        Describe(), ListFaults(faults));
    return layout;
  }

  orbax::Tree tree_;
  Config config_;
  std::vector<Stored> arrays_;
};

}  // namespace

std::unique_ptr<Pretrained> OpenOrbaxModel(const Path& tree, const Config& config) {
  return std::make_unique<OrbaxModel>(tree, config);
}

}  // namespace weft
