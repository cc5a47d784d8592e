#pragma once

#include "weft/pretrained/gguf/file.h"
#include "weft/pretrained/weight_map.h"

// llama.cpp's models, which fix in code much that a config may change. `model` is in transformers' form.
namespace weft::gguf {

// Adds the model's shape. Throws if llama.cpp would compute something else, naming the key.
void AddArchitecture(const Config& model, Fields& fields);

// One of transformers' tensors, as llama.cpp wants it.
struct Placement {
  std::string name;
  HubTensor tensor;
  int64_t paired_head = 0;  // If its rows must pair neighbours where transformers pairs halves, the size of a head.
};
std::vector<Placement> PlaceWeights(const Config& model, const WeightMap& map);

// What Llama 3 divides each pair's frequency by, which llama.cpp takes as a tensor. Empty for other models.
std::vector<float> FrequencyDivisors(const Config& model);

}  // namespace weft::gguf
