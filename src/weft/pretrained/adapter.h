#pragma once

#include "weft/lora/projection.h"
#include "weft/pretrained/pretrained.h"

namespace weft {

// A LoRA adapter in memory.
struct Adapter {
  struct Factors {
    Projection projection;
    Array a, b;  // As Projection::Factors declares them.
  };

  // A projection's factors, which are zeros when they are first asked for.
  Factors& Of(const Projection& projection);

  int64_t rank = 0;
  double scale = 1;
  std::map<std::string, Factors> modules;
};

// The sum of adapters, as one with a scale of 1: they lie side by side along the rank.
Adapter Join(const std::vector<Adapter>& adapters);

// All that the model has beside its base. Without any, the rank is 0.
Adapter AdapterOf(const Pretrained& model);

// Each of the weights of that config, with no piece of it wanted.
NamedPieces NoPieces(const Config& config);

}  // namespace weft
