#include "weft/train/local_checkpoints.h"

#include <random>

#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/checkpoint/catalog.h"
#include "weft/checkpoint/checksums.h"
#include "weft/checkpoint/recover.h"
#include "weft/cluster/agree.h"
#include "weft/config/keys.h"

namespace weft {
namespace {

// A digest of what decides which pieces a process holds.
std::string LayoutOf(const Config& config) {
  std::string text = fmt::format("{} {} {}", cluster::Size(), config.hardware, config.devices);
  for (const std::string_view key : KeysOfGroup("Sharding")) text += " " + FindKey(key)->Get(config);
  return Checksums::Of(text).Hex();
}

}  // namespace

LocalCheckpoints::LocalCheckpoints(const Config& config) : record_(config.RunFolder() / ".local") {
  if (!config.enable_emergency_checkpoint) return;
  Require<UsageError>(
      config.enable_checkpointing && !config.local_checkpoint_directory.empty() && config.local_checkpoint_period > 0,
      "enable_emergency_checkpoint needs enable_checkpointing, a local_checkpoint_directory and a "
      "local_checkpoint_period above 0");
  const Path run = IsUrl(record_) ? record_ : absolute(record_).lexically_normal();
  root_ = Path(config.local_checkpoint_directory) / cluster::Broadcast("weft-" + Checksums::Of(run.native()).Hex());
  layout_ = LayoutOf(config);
  series_ = cluster::Broadcast(cluster::IsFirst() && Inspect(record_).exists() ? ReadFile(record_, 1 << 10) : "");
  if (series_.empty() || series_.starts_with(layout_)) return;
  Log("note: the local checkpoints are passed over, as the ranks or the mesh have changed");
  series_.clear();
}

Path LocalCheckpoints::folder() const { return root_ / series_ / fmt::format("rank-{}", cluster::Rank()); }

std::optional<int64_t> LocalCheckpoints::Newest() const {
  if (series_.empty()) return {};
  std::map<int64_t, Path> mine;
  std::string fault;
  cluster::Together([&] { mine = Catalog(folder()).Published(); });
  std::erase_if(mine, [&](const auto& checkpoint) {
    try {
      Verify(checkpoint.second);
      return false;
    } catch (const Error& error) {
      fault = error.what();
      return true;
    }
  });
  for (const std::string& theirs : cluster::AllGather(fault)) {
    if (!theirs.empty()) Log("warning: {}. That local checkpoint is passed over", theirs);
  }
  for (int64_t step = 0; (step = cluster::Highest(mine.empty() ? -1 : mine.rbegin()->first)) >= 0; mine.erase(step)) {
    if (!cluster::Any(!mine.contains(step))) return step;
    Log("note: not every rank has the local checkpoint of step {}", step);
  }
  return {};
}

void LocalCheckpoints::StartFrom(std::optional<int64_t> step) {
  if (!step && !root_.empty()) {
    series_ = cluster::Broadcast(fmt::format("{}-{:08x}", layout_, std::random_device()()));
    Clear();
  }
  cluster::Together([&] {
    if (step) {
      const Catalog catalog(folder());
      for (const auto& [other, path] : catalog.Published()) {
        if (other != step) catalog.Remove(other);
      }
    } else if (root_.empty()) {
      if (cluster::IsFirst() && Inspect(record_).exists()) RemoveAll(record_);
    } else {
      MakeFolder(folder());
      if (cluster::IsFirst()) WriteFile(record_, series_);
    }
    if (cluster::IsFirst()) SyncFolder(record_.parent_path());
  });
}

// A fault is ignored, as several machines may be clearing one folder.
void LocalCheckpoints::Clear() const {
  if (root_.empty()) return;
  cluster::Barrier();
  std::error_code ignored;
  if (cluster::RankOnMachine() == 0) remove_all(root_, ignored);
  cluster::Barrier();
}

}  // namespace weft
