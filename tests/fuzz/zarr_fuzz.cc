#include "weft/checkpoint/orbax/zarr.h"

#include <algorithm>

#include "fuzz/fuzz.h"
#include "weft/checkpoint/orbax/aggregate.h"
#include "weft/checkpoint/orbax/ocdbt.h"

namespace weft {
namespace {

constexpr int64_t kMostElements = 1 << 16;

void ReadCorner(const orbax::Store& store, const std::string& name) {
  const orbax::ZarrArray array(store, name, /*whole=*/false);
  if (Count(array.layout().chunk) > kMostElements || array.layout().shape.size() > 4) return;
  Shape shape = array.layout().shape;
  for (int64_t& size : shape) size = std::min<int64_t>(size, 3);
  array.ReadInto(Whole(Array(kF32, shape)).local);
  if (shape.size() < 2) return;
  std::swap(shape[0], shape[1]);
  array.ReadInto(Whole(Array(kBF16, shape)).local, /*swapped=*/true);
}

}  // namespace

// An array's metadata, a zero byte and its first chunk; or else an aggregate file.
std::vector<std::string> Seeds() {
  using namespace std::string_literals;
  const orbax::Values values = orbax::ReadOcdbt(FixturePath("orbax/store"));
  const auto seed = [&](const std::string& metadata, const std::string& chunk) {
    return values.at(metadata).Read(1 << 20) + '\0' + values.at(chunk).Read(1 << 20);
  };
  return {seed("v2/.zarray", "v2/0.0.0"),
          seed("v2_raw/.zarray", "v2_raw/0/0/0"),
          seed("v3/zarr.json", "v3/c/0/0/0"),
          seed("shards/zarr.json", "shards/c/0/0/0"),
          seed("index_first/zarr.json", "index_first/c/0/0/0"),
          "\x82\xa1p\xafPLACEHOLDER://p\xa1q\x81\xa1r\xc7\x0c\x01\x93\x91\x02\xa4int8\xc4\x02xy"s};
}

void Fuzz(std::string_view input) {
  if (!input.starts_with('{')) {
    const orbax::Aggregate aggregate = orbax::ParseAggregate(input);
    const orbax::Store store{aggregate.values};
    for (const orbax::TreePath& path : aggregate.arrays) {
      if (store.Find(orbax::StoredName(path) + "/zarr.json")) ReadCorner(store, orbax::StoredName(path));
    }
    return;
  }
  const std::string_view metadata = input.substr(0, input.find('\0'));
  const orbax::ZarrLayout layout = orbax::ParseZarrLayout(metadata);
  const std::string_view chunk = input.substr(std::min(input.size(), metadata.size() + 1));
  ReadCorner({{{"a/zarr.json", orbax::Value::Holding(metadata)},
               {"a/" + layout.KeyOf(Shape(layout.shape.size())), orbax::Value::Holding(chunk)}}},
             "a");
}

}  // namespace weft
