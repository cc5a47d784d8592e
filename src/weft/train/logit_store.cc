// A file is logits-NAME.safetensors, with these int32 and float32 tensors:
//   format [1]   keys [rows, 4]   checks [rows, 4]   ids [rows, length, k]   logits [rows, length, k]
// A key is the hash of the teacher, k and the row's tokens, and a check is that of its ids and logits.

#include "weft/train/logit_store.h"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "weft/base/error.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/cluster/cluster.h"
#include "weft/train/methods/distillation.h"

namespace weft {
namespace {

constexpr int32_t kFormat = 1;
constexpr int64_t kFileBytes = 16 << 20;  // The most work that an interruption loses.

std::array<int32_t, 4> Digest(std::string bytes, const std::vector<Array>& arrays) {
  for (const Array& array : arrays) bytes.append(reinterpret_cast<const char*>(array.data()), array.bytes());
  return std::bit_cast<std::array<int32_t, 4>>(XXH3_128bits(bytes.data(), bytes.size()));
}

Array RowOf(const Array& array, int64_t row) { return array.Rows(row, row + 1); }

void Copy(const void* from, const Array& to) { std::memcpy(to.data(), from, to.bytes()); }

}  // namespace

LogitStore::LogitStore(Path folder, std::string teacher) : folder_(std::move(folder)), teacher_(std::move(teacher)) {
  List();
}

void LogitStore::List() {
  files_.clear();
  places_.clear();
  for (const FileInfo& file : ListFolder(folder_)) {
    Require(file.path.extension() != ".array_record",
            "{} is in MaxText's form, which Weft does not read. Name a new offline_data_dir, and it is filled",
            file.path.string());
    if (!file.path.filename().string().starts_with("logits-") || file.path.extension() != ".safetensors") continue;
    try {
      const SafetensorsReader reader(file.path);
      const Array format = reader.Read("format");
      Require(format.count() == 1 && format.At(0) == kFormat, "{} is of a format that this Weft does not know",
              file.path.string());
      const Array keys = reader.Read("keys");
      for (int64_t row = 0; row < keys.count() / 4; ++row) {
        Key key;
        std::ranges::copy(keys.ints().subspan(4 * row, 4), key.begin());
        places_[key] = {files_.size(), row};
      }
    } catch (const Error& error) {
      Fail("{}. Remove that file, and its logits are computed again", error.what());
    }
    files_.push_back(file.path);
  }
}

std::map<int64_t, LogitStore::Key> LogitStore::KeysOf(const Batch& batch) const {
  const std::string maker = fmt::format("{} {} ", teacher_, batch.extras[kTopIds].shape()[2]);
  std::map<int64_t, Key> keys;
  for (int64_t row = 0; row < std::ssize(batch.rows) && batch.rows[row] < batch.total_rows; ++row) {
    if (std::ranges::count(RowOf(batch.scored, row).ints(), 1) == 0) continue;
    keys[row] = Digest(maker, {RowOf(batch.inputs, row), RowOf(batch.positions, row), RowOf(batch.segments, row)});
  }
  return keys;
}

bool LogitStore::Has(const Batch& batch) const {
  return std::ranges::all_of(KeysOf(batch), [&](const auto& row) { return places_.contains(row.second); });
}

void LogitStore::Read(Batch& batch) const {
  for (const auto& [row, key] : KeysOf(batch)) {
    const auto place = places_.find(key);
    Require(place != places_.end(), "{} lacks the logits of a row. Every process must see that one folder",
            folder_.string());
    const Path& file = files_[place->second.file];
    const SafetensorsReader reader(file);
    const auto read = [&, at = place->second.row](const std::string& name, const Array& into) {
      Shape offset(into.shape().size());
      offset[0] = at;
      Require(reader.Readable(name).shape.size() == offset.size(), "{} has a faulty {}", file.string(), name);
      reader.ReadOverlap(name, Shape(offset.size()), {into, offset});
      return into;
    };
    const Key check = Digest(
        "", {read("ids", RowOf(batch.extras[kTopIds], row)), read("logits", RowOf(batch.extras[kTopLogits], row))});
    Require(std::ranges::equal(check, read("checks", Array(kI32, {1, 4})).ints()),
            "{} is damaged. Remove that file, and its logits are computed again", file.string());
  }
}

void LogitStore::Add(const Batch& batch) {
  for (const auto& [row, key] : KeysOf(batch)) {
    if (!places_.try_emplace(key).second) continue;
    unwritten_.push_back(
        {key, RowOf(batch.extras[kTopIds], row).As(kI32), RowOf(batch.extras[kTopLogits], row).As(kF32)});
  }
  if (!unwritten_.empty() && 2 * std::ssize(unwritten_) * unwritten_[0].ids.bytes() >= kFileBytes) Flush();
}

void LogitStore::Flush() {
  if (unwritten_.empty()) return;
  const int64_t rows = std::ssize(unwritten_);
  Shape shape = unwritten_[0].ids.shape();
  shape[0] = rows;
  NamedArrays arrays{{"format", Array::Ints({1}, std::span(&kFormat, 1))},
                     {"keys", Array(kI32, {rows, 4})},
                     {"checks", Array(kI32, {rows, 4})},
                     {"ids", Array(kI32, shape)},
                     {"logits", Array(kF32, shape)}};
  for (int64_t i = 0; i < rows; ++i) {
    const auto& [key, ids, logits] = unwritten_[i];
    Copy(key.data(), RowOf(arrays["keys"], i));
    Copy(Digest("", {ids, logits}).data(), RowOf(arrays["checks"], i));
    Copy(ids.data(), RowOf(arrays["ids"], i));
    Copy(logits.data(), RowOf(arrays["logits"], i));
  }
  const auto name = std::bit_cast<std::array<uint64_t, 2>>(Digest("", {arrays["keys"]}))[0];
  const Path path = folder_ / fmt::format("logits-{:016x}-{}.safetensors", name, cluster::Rank());
  // An object appears whole, and a file must be renamed to do so.
  const Path unfinished = IsUrl(path) ? path : Path(path.string() + ".part");
  MakeFolder(folder_);
  WriteSafetensors(unfinished, arrays);
  if (unfinished != path) std::filesystem::rename(unfinished, path);
  unwritten_.clear();
}

}  // namespace weft
