#include <sstream>

#include "weft/base/error.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/cluster/output.h"
#include "weft/inference/generate.h"

namespace weft {
namespace {

std::string CollapseSpaces(const std::string& text) {
  std::istringstream words(text);
  std::string collapsed;
  for (std::string word; words >> word;) collapsed += (collapsed.empty() ? "" : " ") + word;
  return collapsed;
}

}  // namespace

int DecodeCommand(std::span<const std::string> args) {
  const auto [config, model] = ReadModelArguments("decode", args);
  for (const std::string& text : Generate(config, *model, cluster::Print)) {
    Require(CollapseSpaces(text).starts_with(CollapseSpaces(config.autoregressive_decode_assert)),
            "the new text does not start with autoregressive_decode_assert, \"{}\"",
            config.autoregressive_decode_assert);
  }
  return 0;
}

}  // namespace weft
