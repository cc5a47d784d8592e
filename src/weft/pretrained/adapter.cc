#include "weft/pretrained/adapter.h"

#include <algorithm>
#include <ranges>

#include "weft/lora/adapted_model.h"

namespace weft {

Adapter::Factors& Adapter::Of(const Projection& projection) {
  if (const auto found = modules.find(projection.module()); found != modules.end()) return found->second;
  const Weights factors = projection.Factors(kFrozenAdapter, rank);
  return modules[projection.module()] = {projection, Array(kF32, factors[0].parameter.shape()),
                                         Array(kF32, factors[1].parameter.shape())};
}

Adapter Join(const std::vector<Adapter>& adapters) {
  Adapter sum;
  for (const Adapter& adapter : adapters) sum.rank += adapter.rank;
  int64_t first = 0;
  for (const Adapter& adapter : adapters) {
    const auto place = [&](const Array& part, size_t axis, const Array& whole) {
      Piece piece = Whole(part).local[0];
      piece.offset[axis] = first;
      CopyOverlap(piece, Whole(whole).local[0]);
    };
    for (const auto& [projection, a, b] : std::views::values(adapter.modules)) {
      const Array scaled = b.As(kF32);
      for (float& number : scaled.floats()) number *= static_cast<float>(adapter.scale);
      place(a, a.shape().size() - 1, sum.Of(projection).a);
      place(scaled, projection.leading(), sum.Of(projection).b);
    }
    first += adapter.rank;
  }
  return sum;
}

Adapter AdapterOf(const Pretrained& model) {
  const Config& config = model.config();
  Adapter frozen{config.lora_frozen_rank};
  Adapter trained{config.lora_rank, AdapterScale(config)};
  if (frozen.rank + trained.rank == 0) return {};
  Require<UsageError>(!config.checkpoint_is_quantized,
                      "{} was saved packed and with adapters, which cannot be taken apart. Name what it was made from",
                      model.Describe());
  NamedPieces pieces = NoPieces(config);
  for (const Projection& projection : ProjectionsOf(config)) {
    for (const auto& [kind, adapter] : {std::pair(kFrozenAdapter, &frozen), std::pair(kTrainedAdapter, &trained)}) {
      const std::string stem = projection.kernel.name + std::string(kind);
      if (!pieces.contains(stem + "a")) continue;
      pieces[stem + "a"] = Whole(adapter->Of(projection).a);
      pieces[stem + "b"] = Whole(adapter->Of(projection).b);
    }
  }
  model.LoadPieces(config, pieces);
  return frozen.rank == 0 ? trained : Join({frozen, trained});
}

NamedPieces NoPieces(const Config& config) {
  NamedPieces pieces;
  for (const Weight& weight : AdaptedWeights(config)) {
    pieces[weight.name] = {weight.parameter.dtype(), weight.parameter.shape()};
  }
  return pieces;
}

}  // namespace weft
