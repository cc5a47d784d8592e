#pragma once

#include <string_view>
#include <vector>

#include "weft/config/config.h"

// Which of the many keys that can name data do so in a config.
namespace weft {

// The dataset_type that the other keys suggest. Empty if they suggest none.
std::string_view ImpliedDatasetType(const Config& config);

// The key that names the data. Empty if there is none, as with synthetic data.
std::string_view TrainDataKey(const Config& config);
std::string_view EvalDataKey(const Config& config);

// Whether the method reads conversations, prompts with completions, or pairs.
bool ReadsExamples(const Config& config);

// Those that name data for another dataset_type than the config's.
std::vector<std::string_view> UnreadDataKeys(const Config& config);

// Where the user has not said how to make rows, data that is named in MaxText's way gets MaxText's rows.
void ImplyPacking(Config& config);

}  // namespace weft
