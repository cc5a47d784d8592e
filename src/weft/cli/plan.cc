#include <fmt/ranges.h>

#include <iostream>

#include "weft/base/log.h"
#include "weft/cli/commands.h"
#include "weft/cli/model_arguments.h"
#include "weft/config/data_keys.h"
#include "weft/models/checks.h"
#include "weft/plan/describe.h"
#include "weft/plan/search.h"
#include "weft/train/layout.h"

namespace weft {
namespace {

// Training on text fits some sizes to the data, which a plan does not read.
void NoteSizesLeftToData(const Config& config) {
  Strings keys{"vocab_size", "max_target_length", "per_device_batch_size"};
  std::erase_if(keys, [&](const std::string& key) { return config.IsSet(key); });
  if (TrainDataKey(config).empty() || keys.empty()) return;
  Log("note: training on train_files may choose other values for {}; set them to plan that run", fmt::join(keys, ", "));
}

}  // namespace

int PlanCommand(std::span<const std::string> args) {
  Strings rest(args.begin(), args.end());
  const Format format = std::erase(rest, "--json") > 0 ? Format::kJson : Format::kText;
  const bool search = std::erase(rest, "--search") > 0;
  Config config = ReadModelConfig("plan", rest);
  CheckModel(config);
  const Planner planner(config);
  if (search) {
    std::cout << DescribeSearch(planner, config, Search(planner, config), format);
    return 0;
  }
  NoteSizesLeftToData(config);
  planner.Settle(config);
  const Plan plan = planner.Make(config);
  if (config.debug_sharding) LogLine(DescribeShardings(config, plan.weights));
  std::cout << DescribePlan(planner, plan, format);
  return 0;
}

}  // namespace weft
