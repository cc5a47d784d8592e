#pragma once

#include "weft/config/config.h"

namespace weft {

// Whether the word is sft, dpo, rl or distill.
bool IsMethod(std::string_view command);

struct TrainArguments {
  Config config;
  Strings args;  // With which `weft train` would run the same.
};

// The arguments of train, or of a method's command. Those may begin with the model to start from, and their unset keys
// get values that suit the method.
TrainArguments ReadTrainArguments(std::string_view command, std::span<const std::string> args);

// Refuses, or warns of, weights that training is not meant to start from.
void CheckStart(const Config& config);

}  // namespace weft
