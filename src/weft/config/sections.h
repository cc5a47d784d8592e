#pragma once

#include <string>
#include <string_view>

#include "weft/config/layers.h"

// MaxText nests some keys, as in lora.lora_rank. Weft knows each by its last part, and takes either name.
namespace weft {

// Whether a map under this name is a set of keys, and not the value of one.
bool IsSection(std::string_view name);

// The name under which the tables have a key.
std::string TableName(std::string_view name);

// MaxText's names that Weft implements under others: the sections, and the full names of their keys.
Strings NestedNames();

// The student of a distillation is the run's own model, so its keys take the place of the layer's.
Layer WithStudentOverrides(Layer layer);

// Turns each teacher_overrides.KEY into an item KEY=VALUE of one list, and likewise generation_configs.
void GatherMaps(Layer& layer);

}  // namespace weft
