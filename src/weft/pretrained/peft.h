#pragma once

#include "weft/pretrained/adapter.h"

// Adapters in the files of Hugging Face's PEFT.
namespace weft {

bool IsPeftFolder(const Path& folder);

// The model that a folder's adapter says it is for, as Pretrained::Open takes it.
std::string BaseOfPeft(const Path& folder);

// From a folder or hf://owner/name, for that model. It fails by naming the field or the tensors that do not fit.
Adapter ReadPeft(const std::string& name, const Config& model);

// Writes all of the model's adapters, as one, into a new or empty folder.
void ExportPeft(Config config, const Pretrained& model, const Path& folder);

}  // namespace weft
