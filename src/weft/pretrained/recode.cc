#include "weft/pretrained/recode.h"

#include <algorithm>
#include <cmath>

#include "weft/config/keys.h"
#include "weft/graph/scan.h"
#include "weft/lora/adapted_model.h"
#include "weft/quant/tiles.h"
#include "weft/runtime/conformance.h"
#include "weft/runtime/cpu/cpu_backend.h"

namespace weft {
namespace {

// The config's model, with the LoRA keys of the stored one.
Config AsStored(Config config, const Config& stored) {
  for (const std::string_view name : KeysOfGroup("LoRA")) {
    FindKey(name)->Restore(config, FindKey(name)->Get(stored));
  }
  return config;
}

Weights PartsOf(const Projection& projection, const Config& config) {
  return projection.IsCoded(config) ? projection.Coded(config) : Weights{projection.kernel};
}

bool IsStacked(const Projection& projection) { return projection.kernel.parameter.type().axis(0) == kLayersAxis; }
int64_t LayersOf(const Projection& p) { return IsStacked(p) ? p.kernel.parameter.size(0) : 1; }

// Room for one layer of a projection's weight.
Piece LayerOf(const Projection& projection, const Weight& weight, int64_t layer) {
  Shape shape = weight.parameter.shape();
  Shape offset(shape.size());
  if (IsStacked(projection)) shape[0] = 1, offset[0] = layer;
  return {Array(IsFloat(weight.parameter.dtype()) ? kF32 : kI32, shape), offset};
}

class Recoder {
 public:
  Recoder(const Config& from, const Config& to, const Adapter& merged) : from_(from), to_(to), merged_(merged) {}

  bool Rounds(const Projection& p) const {
    return p.IsCoded(to_) && (from_.lora_weight_qtype != to_.lora_weight_qtype ||
                              p.Coded(from_)[1].parameter.shape() != p.Coded(to_)[1].parameter.shape());
  }

  // From one layer of the stored parts.
  void Convert(const Projection& p, int64_t layer, const NamedPieces& stored, const NamedPieces& into) {
    Arrays parts;
    for (const Weight& part : PartsOf(p, from_)) parts.push_back(stored.at(part.name).local[0].array);
    Piece plain = LayerOf(p, p.kernel, layer);
    plain.array = p.IsCoded(from_) ? Widen(p, from_, parts) : parts[0];
    if (Rounds(p)) {
      Require(std::ranges::all_of(plain.array.floats(), [](float x) { return std::isfinite(x); }),
              "{} has a number that is not finite: the weights are damaged or have diverged", p.kernel.name);
      const Weights coded = p.Coded(to_);
      const Piece words = LayerOf(p, coded[0], layer);
      const Piece scales = LayerOf(p, coded[1], layer);
      CodeTiles(ParseTileCoding(to_.lora_weight_qtype), plain.array, words.array, scales.array, pool_);
      if (into.contains(coded[0].name)) {
        Spread(words, into.at(coded[0].name));
        return Spread(scales, into.at(coded[1].name));
      }
      plain.array = Widen(p, to_, {words.array, scales.array});
    }
    if (const auto found = merged_.modules.find(p.module()); found != merged_.modules.end()) {
      const auto own = [&](const Array& array) { return IsStacked(p) ? array.Rows(layer, layer + 1) : array; };
      plain.array = Compute({plain.array, own(found->second.a), own(found->second.b)},
                            [&](const Tensors& t) { return Tensors{p.Merged(t[0], t[1], t[2], merged_.scale)}; });
    }
    Spread(plain, into.at(p.kernel.name));
  }

 private:
  static void Spread(const Piece& from, const Pieces& to) {
    for (const Piece& piece : to.local) CopyOverlap(from, piece);
  }

  Array Compute(const Arrays& arguments, const Traced& body) const {
    return Evaluate(*backend_, TraceOn(arguments, body), arguments)[0];
  }

  Array Widen(const Projection& p, const Config& config, const Arrays& parts) const {
    return Compute(parts, [&](const Tensors& t) { return Tensors{p.Widened(config, t[0], t[1], kF32)}; });
  }

  const Config &from_, &to_;
  const Adapter& merged_;
  std::unique_ptr<Backend> backend_ = MakeCpuBackend(0);
  ThreadPool pool_;
};

}  // namespace

void LoadBase(const Pretrained& stored, const Config& config, const Adapter& merged, const NamedPieces& into) {
  const Config from = AsStored(config, stored.config());
  NamedPieces direct = into;
  std::erase_if(direct, [](const auto& entry) { return IsAdapter(entry.first); });
  const bool coded = !from.lora_weight_qtype.empty() || !config.lora_weight_qtype.empty();
  if (from.checkpoint_is_quantized || (!coded && merged.rank + from.lora_rank + from.lora_frozen_rank == 0)) {
    return stored.LoadPieces(from, direct);
  }

  Recoder recoder(from, config, merged);
  const NamedPieces none = NoPieces(from);
  Projections converted;
  for (const Projection& p : ProjectionsOf(config)) {
    const bool wants_codes = into.contains(p.kernel.name + std::string(kWords));
    const bool merges = merged.modules.contains(p.module());
    Require(!wants_codes || !merges, "an adapter cannot be merged into the coded {}", p.module());
    if (!recoder.Rounds(p) && !merges && wants_codes == p.IsCoded(from)) continue;
    const Weights wanted = wants_codes ? p.Coded(config) : Weights{p.kernel};
    if (!into.at(wanted[0].name).local.empty()) converted.push_back(p);
    for (const Weight& part : wanted) direct.erase(part.name);
  }
  direct.insert(none.begin(), none.end());
  stored.LoadPieces(from, direct);

  for (int64_t layer = 0; !converted.empty(); ++layer) {
    NamedPieces pieces = none;
    for (const Projection& p : converted) {
      for (const Weight& part : PartsOf(p, from)) {
        const Piece piece = LayerOf(p, part, layer);
        pieces[part.name] = {piece.array.dtype(), part.parameter.shape(), {piece}};
      }
    }
    stored.LoadPieces(from, pieces);
    for (const Projection& p : converted) recoder.Convert(p, layer, pieces, into);
    std::erase_if(converted, [&](const Projection& p) { return LayersOf(p) == layer + 1; });
  }
}

}  // namespace weft
