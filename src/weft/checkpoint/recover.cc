#include "weft/checkpoint/recover.h"

#include <fmt/ranges.h>

#include <ranges>

#include "weft/base/log.h"
#include "weft/checkpoint/catalog.h"
#include "weft/checkpoint/manifest.h"
#include "weft/cluster/agree.h"

namespace weft {
namespace {

constexpr int64_t kShareBytes = 16 * Checksums::kBlockBytes;

// Of all the files' shares, each reader takes one run.
void VerifyFiles(const Path& folder, const NamedChecksums& files, int reader, int readers) {
  std::vector<std::pair<const std::string*, int64_t>> shares;
  for (const auto& [name, sums] : files) {
    for (int64_t at = 0; at == 0 || at < sums.bytes; at += kShareBytes) shares.emplace_back(&name, at);
  }
  std::optional<CheckedFile> file;
  std::vector<std::byte> buffer;
  for (size_t i = shares.size() * reader / readers; i < shares.size() * (reader + 1) / readers; ++i) {
    const auto& [name, at] = shares[i];
    if (at == 0 || !file) file.emplace(folder / *name, files.at(*name));
    buffer.resize(std::min(kShareBytes, files.at(*name).bytes - at));
    file->Read(at, buffer);
  }
}

// Empty if there is none. A fault in reading is thrown.
std::string FindDamage(const Path& checkpoint) {
  std::string mine;
  cluster::Together([&] {
    try {
      Verify(checkpoint, cluster::Rank(), cluster::Size());
    } catch (const Damaged& damage) {
      mine = damage.what();
    }
  });
  for (const std::string& damage : cluster::AllGather(mine)) {
    if (!damage.empty()) return damage;
  }
  return {};
}

}  // namespace

void Verify(const Path& checkpoint, int reader, int readers) {
  VerifyFiles(checkpoint, ReadManifest(checkpoint).files, reader, readers);
}

void VerifyExtras(const Path& checkpoint) {
  NamedChecksums files = ReadManifest(checkpoint).files;
  std::erase_if(files, [](const auto& file) { return file.first.ends_with(".safetensors"); });
  VerifyFiles(checkpoint, files, 0, 1);
}

std::optional<Path> Recover(const Path& checkpoints, std::optional<int64_t> elsewhere) {
  const Catalog catalog(checkpoints);
  std::map<int64_t, Path> left = cluster::IsFirst() ? catalog.Published() : std::map<int64_t, Path>();
  std::map<int64_t, std::string, std::greater<>> damaged;
  std::optional<Path> whole;
  while (!whole) {
    const int64_t step = cluster::Highest(left.empty() ? -1 : left.rbegin()->first);
    if (step < elsewhere.value_or(0)) break;
    left.erase(step);
    const Path checkpoint = checkpoints / std::to_string(step);
    if (std::string damage = FindDamage(checkpoint); damage.empty()) {
      whole = checkpoint;
    } else {
      damaged[step] = std::move(damage);
    }
  }
  cluster::Together([&] {
    if (!cluster::IsFirst()) return;
    Require(whole || elsewhere || (damaged.empty() && !catalog.HasSetAside()),
            "every checkpoint in {} is damaged{}{}. Put back a good copy of one, or name a new run with run_name=NAME",
            checkpoints.string(), damaged.empty() ? "" : ": ", fmt::join(std::views::values(damaged), "; "));
    for (const auto& [step, damage] : damaged) {
      Log("warning: {}. The checkpoint of step {} is passed over, and kept as {}", damage, step,
          catalog.SetAside(step).string());
    }
  });
  return whole;
}

}  // namespace weft
