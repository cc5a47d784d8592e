#include "weft/rl/position.h"

#include <nlohmann/json.hpp>

#include "weft/base/error.h"
#include "weft/base/shallow_json.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Completion, tokens, log_probs, finished, reward, replies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PromptGroup, prompt, completions)

namespace {

using Json = nlohmann::json;

constexpr int kVersion = 2;  // Version 1 has no replies.

}  // namespace

std::string RolloutPosition::ToText() const {
  return Json{{"format_version", kVersion}, {"steps", steps}, {"groups", groups}}.dump();
}

RolloutPosition RolloutPosition::FromText(std::string_view text) try {
  RequireShallow(text);
  const Json json = Json::parse(text);
  const Json& version = json.at("format_version");
  Require(version == 1 || version == kVersion, "the checkpoint's rollouts are not of version 1 to {}. Use a newer Weft",
          kVersion);
  return {json.at("steps"), json.at("groups")};
} catch (const Json::exception& error) {
  Fail("the checkpoint's place in the data is not that of rollouts: {}", error.what());
}

}  // namespace weft
