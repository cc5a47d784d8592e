#pragma once

#include "weft/pretrained/pretrained.h"

// A stored model as LoRA needs it.
//
// Whatever adapters it was stored with, or gets from hf_lora_adapter_path, are presented as one frozen adapter. So a
// new run's adapter starts beside it at zero, and without the new one the model is exactly the one that was named. Only
// lora_restore_path gives it a trained adapter.
//
// LoadPieces gives the form that is asked for: it codes or widens kernels, merges the adapters that have no place of
// their own, and starts a new adapter.
namespace weft {

std::unique_ptr<Pretrained> WithAdapters(std::unique_ptr<Pretrained> stored, const std::string& source,
                                         const Config& given);

// Adds the adapters of lora_input_adapters_path, if any, and makes `config` describe them all.
std::unique_ptr<Pretrained> WithServedAdapters(std::unique_ptr<Pretrained> model, Config& config);

}  // namespace weft
