#include "weft/models/remat.h"

#include <map>

#include "weft/config/checks.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"

namespace weft {
namespace {

Remat CustomRemat(const Config& config) {
  Remat remat;
  for (const std::string_view name : CustomRematKeys()) {
    const std::string& place = config.*std::get<std::string Config::*>(FindKey(name)->field);
    if (place != "remat") remat.keep.emplace(name);
    if (place == "offload") remat.offload.emplace(name);
  }
  return remat;
}

}  // namespace

Remat RematOf(const Config& config) {
  const std::string& policy = config.remat_policy;
  if (policy == "none") return {.keep_all = true};
  if (policy == "full") return {};
  if (policy == "custom") return CustomRemat(config);

  const std::string qkv = "query_proj|key_proj|value_proj|qkv_proj";
  const std::string minimal = qkv + "|out_proj|mlpwi|mlpwi_0|mlpwi_1|mlpwo";
  const std::map<std::string_view, std::string> kept{
      {"save_out_proj", "out_proj"},
      {"save_qkv_proj", qkv},
      {"qkv_proj_offloaded", qkv},
      {"save_dot_except_mlp", qkv + "|out_proj"},
      {"save_dot_with_context_except_mlp", qkv + "|out_proj|context"},
      {"save_dot_except_mlpwi", qkv + "|out_proj|mlpwo"},
      {"minimal", minimal},
      {"minimal_offloaded", minimal},
      {"minimal_with_quantization", minimal},
      {"minimal_with_context", minimal + "|context"},
      {"minimal_with_context_and_quantization", minimal + "|context"},
      {"minimal_flash", minimal + "|context"},
  };
  Remat remat;
  for (const std::string_view name : Words(kept.at(policy))) remat.keep.emplace(name);
  if (policy.ends_with("_offloaded")) remat.offload = remat.keep;
  remat.keep.emplace("adapter_hidden");  // LoRA's x A is small, and takes a pass over x.
  return remat;
}

}  // namespace weft
