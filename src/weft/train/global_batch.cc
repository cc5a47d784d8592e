#include "weft/train/global_batch.h"

#include <algorithm>
#include <cmath>

#include "weft/sharding/mesh_config.h"
#include "weft/train/mesh_check.h"

namespace weft {
namespace {

bool ShareOut(Config& config, int64_t rows, int64_t most_at_once) {
  std::vector<int64_t> batches;
  for (int64_t batch = 1; batch <= rows; ++batch) {
    if (rows % batch == 0) batches.push_back(batch);
  }
  std::reverse(batches.begin(), std::ranges::upper_bound(batches, most_at_once));

  for (const int64_t batch : batches) {
    config.per_device_batch_size = static_cast<double>(batch) / static_cast<double>(config.device_count);
    config.gradient_accumulation_steps = rows / batch;
    if (MeshWorks(config)) return true;
  }
  return false;
}

}  // namespace

void KeepGlobalBatch(Config& config, int64_t rows) {
  const int64_t most_at_once = config.BatchRows();
  // Padding would move rows from one DiLoCo replica to another.
  const int64_t parts = config.enable_diloco ? 1 : config.device_count * std::abs(config.num_pipeline_microbatches);
  for (int64_t unit = 1; unit <= parts; ++unit) {
    const bool tried = unit > 1 && rows % unit == 0;
    if (parts % unit == 0 && !tried && ShareOut(config, (rows + unit - 1) / unit * unit, most_at_once)) return;
  }
  config.per_device_batch_size = static_cast<double>(rows) / static_cast<double>(config.device_count);
  config.gradient_accumulation_steps = 1;
  try {
    CheckMesh(config, /*fixed_sizes=*/true);
  } catch (const DoesNotDivide& fault) {
    Fail<UsageError>("this run must keep its {} rows a step, and {}", rows, fault.what());
  }
}

int64_t StepsFor(const Config& config, int64_t full, int64_t rows) {
  int64_t steps = 0;
  while (rows > 0 && RowsAt(config, full, steps) < full) rows -= RowsAt(config, full, steps++);
  return steps + (rows + full - 1) / full;
}

bool ReadRows(BatchSource& source, int64_t rows, Batch& batch) {
  batch.total_rows = rows;
  if (!source.Next(batch)) return false;
  const auto used = std::ranges::lower_bound(batch.rows, rows) - batch.rows.begin();
  std::ranges::fill(batch.scored.ints().subspan(used * batch.scored.shape()[1]), 0);
  return true;
}

}  // namespace weft
