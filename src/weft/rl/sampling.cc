#include "weft/rl/sampling.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "weft/base/error.h"
#include "weft/config/yaml.h"

namespace weft {
namespace {

using Ways = std::map<std::string, SamplingOptions>;

// An item of generation_configs, as in standard.eval_top_k=20. A new way starts as plain sampling.
void ChangeWay(const std::string& item, Ways& ways) {
  const std::string path = item.substr(0, item.find('='));
  const size_t dot = path.rfind('.');
  const std::string field = dot == path.npos ? "" : path.substr(dot + 1);
  const Yaml value = ParseValue(item.substr(path.size() + 1));
  SamplingOptions& way = ways.try_emplace(path.substr(0, dot), SamplingOptions{.temperature = 1}).first->second;
  const auto require = [&](bool valid, std::string_view takes) {
    Require<UsageError>(valid, "generation_configs.{} cannot be {}: Weft takes {}", path, value.Show(), takes);
  };
  if (field == "eval_temperature") {
    way.temperature = value.AsDouble().value_or(-1);
    require(way.temperature >= 0, "a number, at least 0");
  } else if (field == "eval_top_k") {
    require(value.IsNone() || value.AsInt() >= -1, "a whole number, or -1, 0 or null for all tokens");
    way.top_k = std::max<int64_t>(value.AsInt().value_or(0), 0);
  } else if (field == "eval_top_p") {
    way.nucleus_p = value.IsNone() ? 1 : value.AsDouble().value_or(0);
    require(way.nucleus_p > 0 && way.nucleus_p <= 1, "a number, above 0 and at most 1");
  } else {
    Fail<UsageError>("generation_configs.{} is unknown: a name there has eval_temperature, eval_top_k and eval_top_p",
                     path);
  }
}

}  // namespace

SamplingOptions SamplingToTrain(const Config& c) {
  return {.temperature = c.decode_sampling_temperature,
          .top_k = c.decode_sampling_top_k,
          .nucleus_p = c.decode_sampling_nucleus_p < 0 ? 1 : c.decode_sampling_nucleus_p,
          .tempered_nucleus = true};
}

SamplingOptions SamplingToEvaluate(const Config& c) {
  Ways ways{{"greedy", {.temperature = 0.01, .top_k = 1}},
            {"standard", {.temperature = 0.7, .top_k = 50, .nucleus_p = 0.95}},
            {"liberal", {.temperature = 0.85, .top_k = 2000}}};
  for (const std::string& item : c.generation_configs) ChangeWay(item, ways);
  Require<UsageError>(ways.contains(c.eval_sampling_strategy),
                      "eval_sampling_strategy cannot be {:?}: Weft takes one of {}, and generation_configs adds more",
                      c.eval_sampling_strategy, fmt::join(ways | std::views::keys, ", "));
  SamplingOptions way = ways.at(c.eval_sampling_strategy);
  way.tempered_nucleus = true;
  return way.top_k == 1 ? SamplingOptions() : way;
}

}  // namespace weft
