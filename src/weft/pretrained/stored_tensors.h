#pragma once

#include "weft/checkpoint/weight_files.h"
#include "weft/pretrained/hub_config.h"
#include "weft/pretrained/weight_map.h"

namespace weft {

// A tensor of a Hugging Face model as floats, however its files hold it.
struct FileTensor {
  std::optional<DType> dtype;  // None if it is decoded from narrower numbers.
  Shape shape;
  std::string description;
  HubTensor::ReadBox read;  // The files must outlive it.
};

// Those that are `wanted`, by the files' names. Scales are no tensors of their own. Throws if one cannot be decoded.
std::map<std::string, FileTensor> StoredTensors(const WeightFiles& files, const HubQuantization& quantization,
                                                const std::function<bool(const std::string&)>& wanted);

}  // namespace weft
