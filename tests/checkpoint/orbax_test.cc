#include <nlohmann/json.hpp>

#include "support/files.h"
#include "support/pieces.h"
#include "weft/checkpoint/orbax/aggregate.h"
#include "weft/checkpoint/orbax/folder.h"
#include "weft/checkpoint/orbax/ocdbt.h"
#include "weft/checkpoint/orbax/tree.h"

namespace weft::orbax {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

const Shape kShape{5, 6, 7};

Array Counting(DType dtype, const Shape& shape) {
  Array array(dtype, shape);
  for (int64_t i = 0; i < array.count(); ++i) array.Set(i, static_cast<double>(i));
  return array;
}

std::vector<double> Elements(const Array& array) {
  std::vector<double> elements(array.count());
  for (int64_t i = 0; i < array.count(); ++i) elements[i] = array.At(i);
  return elements;
}

Array ReadWhole(const Store& store, const std::string& name, bool whole = true) {
  const ZarrArray zarr(store, name, whole);
  Array array(kF32, zarr.layout().shape);
  zarr.ReadInto(Whole(array).local);
  return array;
}

void Copy(const Path& from, const Path& to) {
  MakeFolder(to.parent_path());
  std::filesystem::copy(from, to, std::filesystem::copy_options::recursive);
}

TEST(Zarr, GivesAnyBoxOfWhatTensorStoreWrote) {
  const Store store{ReadOcdbt(Fixture("orbax/store"))};
  const Array expected = Counting(kF32, kShape);
  for (const char* name : {"v2", "v2_raw", "v3", "shards", "index_first"}) {
    for (uint64_t seed = 0; seed < 10; ++seed) {
      const Pieces plain = CutAtRandom(kF32, kShape, Random(seed));
      const Pieces swapped = CutAtRandom(kBF16, {6, 5, 7}, Random(seed));
      ZarrArray(store, name, true).ReadInto(plain.local);
      ZarrArray(store, name, true).ReadInto(swapped.local, true);
      ASSERT_EQ(Elements(Assemble(plain)), Elements(expected)) << name;
      const Array other_way = Assemble(swapped);
      for (int64_t i = 0; i < expected.count(); ++i)
        ASSERT_EQ(other_way.At(i / 7 % 6 * 35 + i / 42 * 7 + i % 7), i) << name;
    }
  }
}

TEST(Zarr, FillsAnAbsentChunkOnlyIfTheWriterMayHaveLeftItOut) {
  Store store{ReadOcdbt(Fixture("orbax/store"))};
  const Array array = ReadWhole(store, "first_rows", false);
  for (int64_t i = 0; i < array.count(); ++i) ASSERT_EQ(array.At(i), i < 84 ? i : 7);
  EXPECT_THAT(ErrorOf([&] { ReadWhole(store, "first_rows"); }), HasSubstr("chunk c/0/0/0: it is missing"));
  store.listed.erase("v2/1.0.0");
  EXPECT_THAT(ErrorOf([&] { ReadWhole(store, "v2", false); }), HasSubstr("chunk 1.0.0: it is missing"));
}

TEST(Zarr, ReadsOnlyTheChunksThatAPieceNeeds) {
  Store store{ReadOcdbt(Fixture("orbax/store"))};
  std::erase_if(store.listed, [](const auto& entry) {
    return entry.first.starts_with("shards/c/") && entry.first != "shards/c/0/0/1";
  });
  Value& shard = store.listed.at("shards/c/0/0/1");
  shard = Value::Holding(shard.Read(1 << 20));
  shard.held[0] ^= 1;  // In the first chunk of the shard.
  const Piece piece{Array(kF32, {1, 1, 2}), {3, 4, 5}};
  ZarrArray(store, "shards", true).ReadInto({piece});
  EXPECT_EQ(Elements(piece.array), (std::vector<double>{159, 160}));
  EXPECT_THAT(ErrorOf([&] { ZarrArray(store, "shards", true).ReadInto({{piece.array, {0, 0, 5}}}); }),
              HasSubstr("zstd"));
}

TEST(Zarr, ReadsWhatItWroteAndNoticesAChangedBit) {
  const TempFolder folder;
  const Store store{.folder = folder.path()};
  WriteZarr(folder / "a", Counting(kBF16, kShape), /*version3=*/true, 100);
  WriteZarr(folder / "scalar", Array::Floats({}, std::vector{3.0F}), /*version3=*/false);
  EXPECT_EQ(Elements(ReadWhole(store, "a")), Elements(Counting(kF32, kShape)));
  EXPECT_EQ(ReadWhole(store, "scalar").At(0), 3);
  std::string bytes = ReadFile(folder / "a/c.1.0.1", 104);
  bytes[9] ^= 4;
  folder.Write("a/c.1.0.1", bytes);
  EXPECT_THAT(ErrorOf([&] { ReadWhole(store, "a"); }), HasSubstr("c.1.0.1: its checksum is wrong"));
}

TEST(Zarr, RefusesByNameWhatItCannotRead) {
  const Json usual = Json::parse(PlainZarrJson("float32", {4}, {2}, false));
  for (const auto& [change, words] : std::map<std::string, std::string>{
           {R"({"data_type": "float8_e4m3fn"})", "float8_e4m3fn"},
           {R"({"codecs": [{"name": "bytes"}, {"name": "blosc"}]})", "blosc"},
           {R"({"codecs": [{"name": "transpose"}, {"name": "bytes"}]})", "transpose"},
           {R"({"codecs": [{"name": "bytes", "configuration": {"endian": "big"}}]})", "big-endian"},
           {R"({"shape": [4, 4]})", "do not fit"},
           {R"({"shape": [-4]})", "size -4"},
           {R"({"shape": [1000000000000000]})", "too large"},
           {R"({"zarr_format": 4})", "version 4"},
           {R"({"codecs": null})", "damaged"}}) {
    Json json = usual;
    json.merge_patch(Json::parse(change));
    EXPECT_THAT(ErrorOf([&] { ParseZarrLayout(json.dump()); }), HasSubstr(words));
  }
  EXPECT_THAT(ErrorOf([] { ParseZarrLayout(std::string(1 << 20, '[')); }), HasSubstr("too deeply"));
  EXPECT_THAT(ErrorOf([] { ParseAggregate(std::string(1 << 20, '\x91')); }), HasSubstr("32 levels"));
}

TEST(Ocdbt, NamesTheFileThatIsDamaged) {
  const TempFolder folder;
  Copy(Fixture("orbax/store"), folder / "s");
  const std::string manifest = ReadFile(folder / "s/manifest.ocdbt", 1 << 20);
  for (size_t i = 0; i < manifest.size(); ++i) {
    std::string changed = manifest;
    changed[i] ^= 0x10;
    for (const std::string& bytes : {changed, manifest.substr(0, i)}) {
      folder.Write("s/manifest.ocdbt", bytes);
      ASSERT_THAT(ErrorOf([&] { ReadOcdbt(folder / "s"); }), HasSubstr("manifest.ocdbt is damaged")) << i;
    }
  }
  folder.Write("s/manifest.ocdbt", manifest);
  for (const FileInfo& file : ListFolder(folder / "s/d")) std::filesystem::resize_file(file.path, file.size - 1);
  EXPECT_THAT(ErrorOf([&] { ReadOcdbt(folder / "s"); }), AllOf(HasSubstr("/s/d/"), HasSubstr("cut short")));
}

TEST(OrbaxTree, HasWhatOrbaxReadsFromItsOwnTestData) {
  SKIP_WITHOUT(Shared("data/formats/orbax"));
  const Json records = Json::parse(ReadFile(Fixture("orbax/shared.json"), 1 << 20));
  for (const FileInfo& entry : ListFolder(Shared("data/formats/orbax"))) {
    const Tree tree(FindTree(entry.path).value_or(""));
    const Json& record = records.at(entry.path.filename().string());
    EXPECT_EQ(tree.Names().size(), record.size());
    for (const auto& [name, text] : record.items()) {
      const Json leaf = Json::parse(text.get<std::string>());
      const Array array(tree.LayoutOf(name).type.dtype, tree.LayoutOf(name).shape);
      tree.ReadInto(name, Whole(array).local);
      EXPECT_EQ(array.shape(), leaf[0].get<Shape>()) << entry.path << name;
      EXPECT_EQ(Elements(array), leaf[1].get<std::vector<double>>()) << entry.path << name;
    }
  }
}

TEST(OrbaxTree, IsFoundInTheNewestFinishedStep) {
  const TempFolder run;
  EXPECT_EQ(FindTree(run.path()), std::nullopt);
  for (const char* step : {"9", "10", "11", "12.orbax-checkpoint-tmp-0"}) {
    Copy(Fixture("orbax/llama2/checkpoints/2"), run / "checkpoints" / step);
  }
  RemoveAll(run / "checkpoints/11" / kCommitMark);
  run.Write(Path("checkpoints/11") / kStepMetadata, R"({"commit_timestamp_nsecs": null})");
  for (const char* path : {"", "checkpoints", "checkpoints/10/", "checkpoints/10/items"}) {
    EXPECT_EQ(FindTree(run / path), run / "checkpoints/10/items") << path;
  }
  for (const char* path : {"checkpoints/11/items", "checkpoints/12.orbax-checkpoint-tmp-0"}) {
    EXPECT_THAT(ErrorOf([&] { FindTree(run / path); }), HasSubstr("never finished"));
  }
  const Tree tree(run / "checkpoints/9/items");
  const Array step(kI32, {});
  tree.ReadInto("step", Whole(step).local);
  EXPECT_EQ(step.At(0), 3);
  run.Write("checkpoints/9/items/_METADATA", "{");
  EXPECT_THAT(ErrorOf([&] { Tree(run / "checkpoints/9/items").Names(); }), HasSubstr("_METADATA is damaged"));
  RemoveAll(run / "checkpoints/9/items/_METADATA");
  EXPECT_THAT(ErrorOf([&] { FindTree(run / "checkpoints/9"); }), HasSubstr("has no _METADATA"));
}

}  // namespace
}  // namespace weft::orbax
