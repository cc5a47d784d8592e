#include "fuzz/fuzz.h"
#include "weft/pretrained/peft_config.h"

namespace weft {

std::vector<std::string> Seeds() {
  return {ReadFixture("peft/llama/adapter_config.json"), ReadFixture("peft/some_layers/adapter_config.json")};
}

void Fuzz(std::string_view input) {
  const PeftConfig config = ReadPeftConfig(input);
  const std::string module = "model.layers.0.mlp.down_proj";
  Check(config.Rank(module) > 0 && config.Scale(module) >= 0, "a rank is positive");
  Check(ReadPeftConfig(WritePeftConfig(config)).Rank(module) == config.Rank(module), "what is written reads back");
}

}  // namespace weft
