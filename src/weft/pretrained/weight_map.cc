#include "weft/pretrained/weight_map.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/models/encoders/encode.h"
#include "weft/models/encoders/encoder.h"
#include "weft/models/family.h"
#include "weft/models/model.h"
#include "weft/models/multi_token.h"

namespace weft {
namespace {

using Band = HubTensor::Band;
using Form = HubExperts::Form;
using PlacedLinks = std::vector<std::pair<LayerPlace, std::string>>;

// Of one module of a layer.
LayerPlace PlaceOf(const Config& c, int64_t layer, std::string_view module) {
  const Family& family = FamilyOf(c);
  const auto [path, index] = family.place(c, layer);
  const std::string_view ending = family.endings.empty() ? "" : family.endings[layer % family.cycle];
  const size_t slash = std::min(module.find('/'), module.size());
  return {fmt::format("{}/{}{}{}", path, module.substr(0, slash), ending, module.substr(slash)), index};
}

// A quotient that is 1 on paper must not make export round.
double Snapped(double gain) { return std::abs(gain - 1) < 1e-12 ? 1 : gain; }

class Mapper {
 public:
  Mapper(const Config& ours, const Config& theirs)
      : config_(ours),
        hub_(HubFormatOf(theirs)),
        ours_(FamilyOf(ours).parts(ours)),
        theirs_(FamilyOf(theirs).parts(theirs)) {
    for (const Weight& weight : ModelWeights(ours)) {
      const Type& type = weight.parameter.type();
      const bool stacked = type.rank() > 0 && type.axis(0) == kLayersAxis;
      weights_[weight.name] = {stacked ? Unstacked(type).shape : type.shape, stacked, weight.learned, type.count()};
    }
    table_gain_ = ours_.embedding_gain / theirs_.embedding_gain;
    last_norm_gain_ = ours.logits_via_embedding ? Snapped(LogitScale(ours) / LogitScale(theirs) / table_gain_) : 1;
    interleaved_ = RotaryOf(ours).interleaved != RotaryOf(theirs).interleaved;
    Require(!interleaved_ || !ours_.attention.output_gate,
            "transformers' {} rotates the halves of a head, and this model neighbours: it has rope_type=llama3.1, or "
            "rope_interleave with yarn",
            hub_.architecture);
  }

  WeightMap Map(std::optional<Form> form) {
    PlacedLinks links;
    for (const auto& [ours, theirs] : hub_.outer_modules) {
      links.push_back({{std::string(ours)}, fmt::format("{}.{}", hub_.root, theirs)});
    }
    for (int64_t layer = 0; layer < CountLayers(config_) + config_.mtp_num_layers; ++layer) {
      const std::string prefix = fmt::format("{}.{}.{}.", hub_.root, hub_.layers, layer);
      for (const auto& [ours, theirs] : FurtherModules()) {
        links.push_back({{FurtherPath(layer + 1 - CountLayers(config_), ours)}, prefix + std::string(theirs)});
      }
      for (const auto& [ours, theirs] : hub_.layer_modules) {
        links.emplace_back(PlaceOf(config_, layer, ours), prefix + std::string(theirs));
      }
      const auto& [ours, theirs] = hub_.experts.module;
      AddExperts(PlaceOf(config_, layer, ours), prefix + std::string(theirs), form.value_or(hub_.experts.form));
    }
    for (const Sense sense : SensesOf(config_)) LinkEncoder(sense, links);
    for (const auto& [place, theirs] : links) AddWeight(place, theirs);
    for (const auto& [place, theirs] : links) AddCoefficients(place, theirs);
    for (const auto& [place, theirs] : links) AddModule(place, theirs, hub_.outputs_first);
    AddModule({"decoder/logits_dense"}, "lm_head", true);
    for (const auto& [name, weight] : weights_) {
      Require(weight.uncovered == 0, "transformers' {} has no tensor for {}", hub_.architecture, name);
    }
    return std::move(map_);
  }

 private:
  struct Ours {
    Shape shape;  // In one layer.
    bool stacked = false, learned = true;
    int64_t uncovered = 0;

    int64_t StartOf(int64_t index) const { return stacked ? index * Count(shape) : 0; }
  };

  void LinkEncoder(Sense sense, PlacedLinks& links) const {
    const EncoderHub& hub = EncoderOf(config_, sense).hub;
    const auto add = [&](const Links& modules, const std::string& our_path, int64_t index,
                         const std::string& their_path) {
      for (const auto& [ours, theirs] : modules) {
        links.push_back({{fmt::format("{}/{}{}", ScopeOf(sense), our_path, ours), index},
                         fmt::format("{}.{}{}", hub_.root, their_path, theirs)});
      }
    };
    add(hub.modules, "", 0, "");
    for (const EncoderStack& stack : StacksOf(config_, sense)) {
      for (int64_t i = 0; i < stack.count; ++i) {
        add(hub.layer_modules, fmt::format("tower/{}/", stack.name), i,
            fmt::format("{}.{}.", hub.layers, stack.first + i));
      }
    }
    for (int64_t i = 0; i + 1 < SlotDepth(config_); ++i) {
      add(hub.in_deep_modules, fmt::format("tower/deep_{}/", i), 0, fmt::format("{}.{}.", hub.deep_modules, i));
    }
  }

  // A projection that may be part of a fused one, and in what proportion.
  struct Share {
    std::string_view fused;
    int64_t first = 0, columns = 0, all = 0;
  };

  Share ShareOf(std::string_view module) const {
    const int64_t q = config_.num_query_heads * config_.head_dim;
    const int64_t kv = config_.num_kv_heads * config_.head_dim;
    if (module == "query") return {"qkv_proj", 0, q, q + 2 * kv};
    if (module == "key") return {"qkv_proj", q, kv, q + 2 * kv};
    if (module == "value") return {"qkv_proj", q + kv, kv, q + 2 * kv};
    if (module == "wi_0") return {"wi", 0, 1, 2};
    if (module == "wi_1") return {"wi", 1, 1, 2};
    return {};
  }

  // Puts the band beside those that their tensor has, and gives a new one that `layout`.
  void AddBand(const std::string& theirs, HubTensor layout, Band band) {
    Ours& weight = weights_.at(band.weight);
    layout.learned = weight.learned;
    HubTensor& tensor = map_.try_emplace(theirs, std::move(layout)).first->second;
    band.first_column = band.column_step == 1 ? tensor.columns : std::ssize(tensor.bands);
    tensor.columns += band.columns;
    weight.uncovered -= std::max<int64_t>(tensor.planes, 1) * tensor.rows * band.columns;
    tensor.bands.push_back(std::move(band));
  }

  // If the place is a weight's, it is their tensor as it is.
  void AddWeight(const LayerPlace& place, const std::string& theirs) {
    const auto found = weights_.find(place.path);
    if (found == weights_.end()) return;
    const Shape& shape = found->second.shape;
    const int64_t columns = shape.empty() ? 1 : shape.back();
    const int64_t planes = shape.size() == 3 ? shape[0] : 0;
    AddBand(theirs,
            {.rows = Count(shape) / columns / std::max<int64_t>(planes, 1),
             .planes = planes,
             .vector = shape.size() < 2,
             .scalar = shape == Shape{1} && IsOfEncoder(place.path)},
            {place.path, found->second.StartOf(place.index), columns, 0, columns});
    linked_.insert(place.path);
  }

  void AddModule(const LayerPlace& place, const std::string& theirs, bool outputs_first) {
    const std::string folder = place.path.substr(0, place.path.rfind('/') + 1);
    const std::string module = place.path.substr(folder.size());
    const Share share = ShareOf(module);
    for (const std::string_view leaf : {"embedding", "kernel", "scale", "bias"}) {
      Band band = IsOfEncoder(place.path) ? Band() : Conversion(module, leaf);  // An encoder has one form.
      band.weight = fmt::format("{}/{}", place.path, leaf);
      const bool fused = !share.fused.empty() && !weights_.contains(band.weight);
      if (fused) band.weight = fmt::format("{}{}/{}", folder, share.fused, leaf);
      if (!weights_.contains(band.weight) || linked_.contains(band.weight)) continue;

      const Ours& weight = weights_.at(band.weight);
      const bool vector = leaf == "scale" || leaf == "bias";
      const int64_t count = Count(weight.shape);
      const bool convolves = module.starts_with("convolution") && !vector;
      const int64_t rows = vector ? 1
                                  : (convolves || module == "out" || module == "out_proj" ? count / weight.shape.back()
                                                                                          : weight.shape[0]);
      band.stride = count / rows;
      band.columns = fused ? band.stride * share.columns / share.all : band.stride;
      band.start = weight.StartOf(place.index) + (fused ? band.stride * share.first / share.all : 0);
      AddBand(theirs + (leaf == "bias" ? ".bias" : ".weight"),
              {.rows = rows,
               .vector = vector,
               .window = convolves ? Shape(weight.shape.begin(), weight.shape.end() - 1) : Shape(),
               .depthwise = module == "conv1d" && !vector,
               .transposed = leaf == "kernel" && outputs_first},
              band);
    }
  }

  // If the place is a hyper-connection's, its matrices lie side by side in "fn", its biases in "base" and its gains in
  // "scale". Their norm has no scale, so ours moves into the matrices.
  void AddCoefficients(const LayerPlace& place, const std::string& theirs) {
    using Names = std::array<std::string_view, 3>;
    const std::string norm = place.path + "/mhc_norm/scale";
    for (const Names& ours : {Names{"pre_alpha", "pre_beta", "pre_alpha_scale"},
                              {"post_alpha", "post_beta", "post_alpha_scale"},
                              {"res_alpha", "res_beta", "res_alpha_scale"},
                              {"hc_fn", "hc_base", "hc_scale"}}) {
      for (size_t i = 0; i < ours.size(); ++i) {
        const auto found = weights_.find(fmt::format("{}/{}", place.path, ours[i]));
        if (found == weights_.end()) break;
        const int64_t rows = i == 0 ? found->second.shape[0] : 1;
        const int64_t columns = Count(found->second.shape) / rows;
        Band band{found->first, found->second.StartOf(place.index), columns, 0, columns};
        if (i == 0 && weights_.contains(norm)) weights_.at(band.row_gains = norm).uncovered = 0;
        AddBand(theirs + std::array{"fn", "base", "scale"}[i], {.rows = rows, .vector = i > 0, .transposed = i == 0},
                band);
      }
    }
  }

  void AddExperts(const LayerPlace& place, const std::string& theirs, Form form) {
    constexpr std::array kOurs = {"wi_0", "wi_1", "wo"};
    for (size_t i = 0; i < kOurs.size(); ++i) {
      for (const bool bias : {false, true}) {
        const std::string name = fmt::format("{}/{}{}", place.path, kOurs[i], bias ? "_bias" : "");
        if (!weights_.contains(name)) continue;
        const Shape& shape = weights_.at(name).shape;
        Band band{name, weights_.at(name).StartOf(place.index), shape.back(), 0, shape.back()};
        if (form == Form::kApart) {
          const HubTensor layout{.rows = bias ? 1 : shape[1], .vector = bias, .transposed = !bias};
          for (int64_t expert = 0; expert < shape[0]; ++expert, band.start += layout.rows * band.stride) {
            AddBand(fmt::format("{}.{}.{}.{}", theirs, expert, hub_.experts.names[i], bias ? "bias" : "weight"), layout,
                    band);
          }
          continue;
        }
        if (i < 2 && hub_.experts.alternate) band.column_step = 2;
        AddBand(fmt::format("{}.{}{}", theirs, i < 2 ? "gate_up_proj" : "down_proj", bias ? "_bias" : ""),
                bias ? HubTensor{.rows = shape[0]}
                     : HubTensor{.rows = shape[1], .planes = shape[0], .transposed = form == Form::kOutputsFirst},
                band);
      }
    }
  }

  // Each constant moves between the weights and the graph, as the two forms' parts say.
  Band Conversion(std::string_view module, std::string_view leaf) const {
    Band band;
    if (module == "token_embedder") band.gain = table_gain_;
    if (module == "decoder_norm" || module.ends_with("_final_norm")) band.gain = last_norm_gain_;
    if (module == "query" || module == "wq_b") band.gain = ours_.attention.scale / theirs_.attention.scale;
    if (leaf == "scale") band.shift = band.gain * ours_.norm.offset - theirs_.norm.offset;
    if (interleaved_ && (module.starts_with("query") || module.starts_with("key"))) {
      band.interleaved_head = config_.head_dim;
      band.they_interleave = !RotaryOf(config_).interleaved;
    }
    return band;
  }

  const Config& config_;
  const HubFormat& hub_;
  Parts ours_, theirs_;
  double table_gain_, last_norm_gain_;
  bool interleaved_;
  std::map<std::string, Ours> weights_;
  std::set<std::string> linked_;  // The weights that have a link of their own.
  WeightMap map_;
};

}  // namespace

WeightMap MapWeights(const Config& ours, const Config& theirs, std::optional<Form> form) {
  return Mapper(ours, theirs).Map(form);
}

WeightMap AsInFiles(const Config& config, const WeightMap& map) {
  if (!HasEncoders(config)) return map;
  const EncoderHub& hub = EncoderOf(config, SensesOf(config)[0]).hub;
  WeightMap renamed;
  for (const auto& [name, tensor] : map) {
    const std::string_view root = IsOfEncoder(tensor.bands[0].weight) ? hub.root : hub.text_root;
    renamed[name == kHubHead ? fmt::format("{}{}", hub.before_head, name)
                             : fmt::format("{}{}", root, name.substr(name.find('.') + 1))] = tensor;
  }
  return renamed;
}

}  // namespace weft
