#include "weft/rl/position.h"

#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Completion, tokens, log_probs, finished, reward)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PromptGroup, prompt, completions)

namespace {

using Json = nlohmann::json;

constexpr int kVersion = 1;

}  // namespace

std::string RolloutPosition::ToText() const {
  return Json{{"format_version", kVersion}, {"steps", steps}, {"groups", groups}}.dump();
}

RolloutPosition RolloutPosition::FromText(std::string_view text) try {
  RequireShallow(text);
  const Json json = Json::parse(text);
  Require(json.at("format_version") == kVersion, "the checkpoint's rollouts are not of version {}. Use a newer Weft",
          kVersion);
  return {json.at("steps"), json.at("groups")};
} catch (const Json::exception& error) {
  Fail("the checkpoint's place in the data is not that of rollouts: {}", error.what());
}

}  // namespace weft
