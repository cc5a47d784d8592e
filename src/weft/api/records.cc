#include "weft/api/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "weft/base/log.h"
#include "weft/base/memory.h"
#include "weft/base/record_sink.h"
#include "weft/hub/digest.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr size_t kBlockBytes = 1 << 20;
constexpr double kSecondsBeforeNote = 10;

std::string AsLine(std::string record, std::string_view name, int64_t number) {
  Require(std::ssize(record) <= kMostRecordBytes, "record {} of {} is longer than the limit of {}", number, name,
          DescribeBytes(kMostRecordBytes));
  const size_t start = record.find_first_not_of(" \t\r\n");
  Require(start != record.npos && record[start] == '{' && nlohmann::json::accept(record),
          R"(record {} of {} is not a JSON object in UTF-8, such as {{"text": "..."}}: {:?})", number, name,
          record.substr(0, 80));
  std::ranges::replace_if(record, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return record + '\n';
}

void WriteRecords(const Records& records, std::string_view name, const Path& path) {
  File file(path, File::Mode::kCreate);
  const Stopwatch clock;
  bool noted = false;
  std::string block;
  int64_t count = 0;
  while (std::optional<std::string> record = records()) {
    block += AsLine(*std::move(record), name, ++count);
    if (!noted && clock.seconds() > kSecondsBeforeNote) {
      Log("note: {} is read to its end before training begins, and has given {} records so far", name, count);
      noted = true;
    }
    if (block.size() < kBlockBytes) continue;
    file.Write(std::exchange(block, {}));
    Require(std::cmp_less(file.size(), std::filesystem::space(path).available),
            "{} has not ended after {}, which is half the room in {}. Give data that ends, which steps or num_epoch "
            "repeat, or set data_cache_dir",
            name, DescribeBytes(file.size()), path.parent_path().string());
    ShowStatus(fmt::format("Reading {}: {} records", name, count));
  }
  Require(count > 0, "{} gave no records. If it can be read only once, give it anew to each call", name);
  file.Write(block);
  file.Sync();
}

}  // namespace

Path KeepRecords(const Records& records, std::string_view name, const Path& folder) {
  MakeFolder(folder);
  const Path draft = folder / fmt::format("draft-{}", std::random_device()());
  const auto clear_up = [&] {
    ShowStatus("");
    RemoveAll(draft);
  };
  try {
    WriteRecords(records, name, draft);
    const std::string digest = Sha256(draft);
    Path kept = folder / fmt::format("{}-{}.jsonl", name, digest.substr(0, 24));
    // One that is there keeps its date, and so its tokens.
    if (!IsFile(kept) || Sha256(kept) != digest) std::filesystem::rename(draft, kept);
    clear_up();
    return kept;
  } catch (...) {
    clear_up();
    throw;
  }
}

}  // namespace weft
