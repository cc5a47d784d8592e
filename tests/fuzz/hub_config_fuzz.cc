#include "fuzz/fuzz.h"
#include "weft/pretrained/hub_config.h"

namespace weft {

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const std::string family : {"llama", "gemma3_text", "gpt2", "olmo3", "qwen2"}) {
    seeds.push_back(ReadFixture("transformers/" + family + "/config.json"));
  }
  for (const std::string form : {"fp8", "mixtral_fused", "qwen3_omni_moe"}) {
    seeds.push_back(ReadFixture("stored_forms/" + form + "/config.json"));
  }
  return seeds;
}

void Fuzz(std::string_view input) {
  const Config config = ReadHubConfig(input);
  Check(config.num_decoder_layers > 0 && config.head_dim > 0, "sizes are positive");
  ReadEosIds(input);
}

}  // namespace weft
