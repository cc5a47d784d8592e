#pragma once

#include "weft/pretrained/pretrained.h"

namespace weft {

struct ModelArguments {
  Config config;  // Its unset keys follow the model.
  std::unique_ptr<Pretrained> model;
};

// Whether the first argument names a trained model, and is not part of a config.
bool NamesModel(std::span<const std::string> args);

// The trained model that the arguments name: first, or by load_parameters_path, or by run_name. Empty if none.
std::string ModelSource(std::span<const std::string> args, const Config& config);

// For commands that use that model. It has the encoders that the prompt's media need, and to be served all of them.
ModelArguments ReadModelArguments(std::string_view command, std::span<const std::string> args);
ModelArguments OpenModel(const std::string& source, Config config);

void RequireNoMedia(const Config& config);

// For commands that need a model's shape and no weights. It may also be named by a bare value of model_name.
Config ReadModelConfig(std::string_view command, Strings args);

// Gives a config that distills its teacher_model, without the teacher's weights.
void DescribeTeacher(Config& config);

}  // namespace weft
