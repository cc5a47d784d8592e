#include "weft/data/shard_rows.h"

#include <algorithm>
#include <utility>

#include "weft/base/error.h"

namespace weft {

ShardRows::ShardRows(Shards shards, const Shards::Survey& survey, ShardOptions options)
    : shards_(std::move(shards)), options_(options) {
  const int64_t length = options.length;
  facts_ = {.rows = (shards_.tokens() - 1 + length - 1) / length,
            .tokens = shards_.tokens(),
            .targets = shards_.tokens() - 1,
            .shards = std::ssize(shards_.files()),
            .fingerprint = fmt::format("{:016x}", survey.fingerprint)};
  if (options.document_start >= 0) facts_.documents = survey.marks;
  if (!options.instances) return;
  facts_.rows = 0;
  for (const Shards::Shard& shard : shards_.files()) instances_.push_back(facts_.rows += shard.layout.tokens / length);
  Require(facts_.rows > 0, "no shard of the index has the {} tokens of one row", length);
  facts_.targets = facts_.rows * length;
  facts_.dropped_tokens = facts_.tokens - facts_.targets;
  facts_.fingerprint += "-instances";
}

bool ShardRows::remote() const {
  return std::ranges::any_of(shards_.files(), [](const Shards::Shard& shard) { return IsUrl(shard.path); });
}

void ShardRows::Read(int64_t number, Row row) const {
  thread_local std::vector<int32_t> ids;
  const int64_t length = options_.length;
  if (options_.instances) {
    const auto file = std::ranges::upper_bound(instances_, number) - instances_.begin();
    ids.assign(length + 1, 0);
    shards_.Read(shards_.files()[file].first + (number - (file == 0 ? 0 : instances_[file - 1])) * length,
                 std::span(ids).first(length));
  } else {
    ids.resize(std::min(length + 1, shards_.tokens() - number * length));
    shards_.Read(number * length, ids);
  }
  for (auto start = ids.begin(); start + 1 != ids.end();) {
    const auto next = std::find(start + 1, ids.end() - 1, options_.document_start);
    row.AddSegment({start, next + 1});
    start = next;
  }
  if (options_.instances) row.scored.back() = 0;
  if (options_.mask_repeats && IsRepetitive(row.inputs.first(row.filled))) std::ranges::fill(row.scored, 0);
}

bool IsRepetitive(std::span<const int32_t> ids) {
  constexpr size_t kLongestPeriod = 13, kTimes = 32;
  for (size_t period = 1; period <= kLongestPeriod; ++period) {
    size_t repeated = 0;
    for (size_t i = period; i < ids.size(); ++i) {
      repeated = ids[i] == ids[i - period] ? repeated + 1 : 0;
      if (repeated == (kTimes - 1) * period) return true;
    }
  }
  return false;
}

}  // namespace weft
