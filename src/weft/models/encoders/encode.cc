#include "weft/models/encoders/encode.h"

#include <algorithm>
#include <utility>

#include "weft/graph/ops/einsum.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/models/encoders/encoder.h"
#include "weft/nn/axes.h"

namespace weft {
namespace {

// int32 [batch, length]
Tensor Mark(const Pass& pass, mark::Field field) {
  return Cast(Squeeze(Slice(pass.media.marks, 2, field, field + 1), 2), kI32).WithAxes(axes::Tokens());
}

// Enough for an encoder to declare its weights.
EncoderInput Nothing(const Config& c, Sense sense) {
  const PieceShape shape = PieceShapeOf(c, sense);
  return {Full({kF32, {1, shape.unit(), shape.features}}, 0), Full({kI32, {1, shape.unit(), place::kCount}}, 0)};
}

// Each token's slot, or zeros. Unlike a gather over the whole batch, a product leaves each row on its device.
Tensor Dealt(const Pass& pass, Sense sense, const Tensor& slots) {
  const Tensor own = Select(Equal(Mark(pass, mark::kSense), static_cast<int>(sense) + 1), Mark(pass, mark::kSlot), -1);
  const Tensor chosen = Cast(Equal(ExpandDims(own, 2), Iota({slots.size(1)}, 0)), slots.dtype());
  return Einsum("bts,bsde->btde", chosen, slots, axes::Streams());
}

}  // namespace

Tensor TraceEncoder(const Config& c, Variables& variables, Sense sense, const EncoderInput& input, const Pass& pass) {
  variables.weight_dtype = ParseDType(c.weight_dtype);
  const bool measured = std::exchange(variables.measures_layers, false);
  const EncoderInput typed{Cast(input.values, ParseDType(c.dtype_mm)), input.places};
  Tensors vectors = EncoderOf(c, sense).trace(Scope(variables) / ScopeOf(sense), c, pass, typed);
  variables.measures_layers = measured;
  vectors.resize(SlotDepth(c), Full(vectors[0].type(), 0));
  for (Tensor& vector : vectors) vector = ExpandDims(Cast(vector, ParseDType(c.dtype)), 2);
  return Concat(vectors, 2);
}

Pass WithMedia(const Config& c, Variables& variables, Pass pass) {
  Media& media = pass.media;
  if (media.marks) pass.shifts = Slice(media.marks, 2, mark::kTime, mark::kCount);
  if (pass.paging != nullptr) return pass;
  for (const Sense sense : SensesOf(c)) {
    const EncoderInput& input = media.inputs.at(static_cast<size_t>(sense));
    if (!input.values) {
      TraceEncoder(c, variables, sense, Nothing(c, sense));
      continue;
    }
    const Tensor features = Dealt(pass, sense, TraceEncoder(c, variables, sense, input, pass));
    media.features = media.features ? media.features + features : features;
  }
  return pass;
}

Tensor IsSlot(const Pass& pass) { return pass.media.features ? Less(0, Mark(pass, mark::kSense)) : Tensor(); }

Tensor SlotVector(const Pass& pass, int64_t depth) {
  return Squeeze(Slice(pass.media.features, 2, depth, depth + 1), 2).WithAxes(axes::Residual());
}

Tensor DeepStacked(const Scope& layer, const Pass& pass, Tensor x) {
  for (int64_t depth = 1; pass.media.features && depth < pass.media.features.size(2); ++depth) {
    const Tensor here = IsSlot(pass) * Equal(layer.Repetition(), static_cast<double>(depth - 1));
    x = x + Select(ExpandDims(here, 2), SlotVector(pass, depth), 0);
  }
  return x;
}

Pass WithinImages(const Pass& pass, const Config& c) {
  return pass.media.features && SeesAhead(c) ? pass.Ahead(Mark(pass, mark::kAhead)) : pass;
}

bool IsOfEncoder(std::string_view weight) {
  return weight.starts_with(ScopeOf(Sense::kVision)) || weight.starts_with(ScopeOf(Sense::kAudio));
}

bool IsFrozenTower(const Config& c, std::string_view weight) {
  const auto in_tower = [&](Sense sense) { return weight.starts_with(fmt::format("{}/tower/", ScopeOf(sense))); };
  return (c.freeze_vision_encoder_params && in_tower(Sense::kVision)) ||
         (c.freeze_audio_encoder_params && in_tower(Sense::kAudio));
}

}  // namespace weft
