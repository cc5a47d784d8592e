#include <nlohmann/json.hpp>

#include "data/grain.h"
#include "support/files.h"
#include "weft/data/olmo_index.h"
#include "weft/data/row_batches.h"
#include "weft/data/shard_rows.h"

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

RowBatches InOrder(const Shards& shards, ShardOptions options) {
  return {{{std::make_shared<ShardRows>(shards, Shards::Survey(), options)}}, {options.length, /*shuffle=*/false}};
}

std::vector<int32_t> Tokens(const Shards& shards) {
  std::vector<int32_t> tokens(shards.tokens());
  shards.Read(0, tokens);
  return tokens;
}

TEST(Shards, RowsRunOnAcrossFilesOfBothWidths) {
  const TempFolder folder;
  WriteShard(folder / "a.bin", std::vector{9, 1, 65535}, 65536);
  WriteShard(folder / "b.bin", {}, 10);
  WriteShard(folder / "c.bin", std::vector{9, 65536, 2, 9, 3}, 65537);
  const Shards shards(FindShards({folder / "*.bin", folder / "a.bin"}));
  const Shards::Survey survey = shards.ReadAll(9, folder / "cache");
  EXPECT_EQ(survey.vocab_size, 65537);
  EXPECT_EQ(survey.needs_it, 2);
  EXPECT_EQ(survey.marks, 3);

  RowBatches batches = InOrder(shards, {.length = 4, .document_start = 9});
  Batch batch = MakeBatch(2, 4);
  ASSERT_TRUE(batches.Next(batch));
  EXPECT_THAT(IdsOf(batch.inputs), ElementsAre(9, 1, 65535, 9, 65536, 2, 9, 0));
  EXPECT_THAT(IdsOf(batch.targets), ElementsAre(1, 65535, 9, 65536, 2, 9, 3, 0));
  EXPECT_THAT(IdsOf(batch.segments), ElementsAre(1, 1, 1, 2, 1, 1, 2, 0));
  EXPECT_THAT(IdsOf(batch.positions), ElementsAre(0, 1, 2, 0, 0, 1, 0, 0));
  EXPECT_THAT(IdsOf(batch.scored), ElementsAre(1, 1, 1, 1, 1, 1, 1, 0));
  EXPECT_FALSE(batches.Next(batch));
}

TEST(Shards, AreWrittenAsTheScriptReadsThem) {
  const Path known = Fixture("speedrun/val_000000.bin");
  const TempFolder folder;
  WriteShard(folder / "a.bin", Tokens(Shards({known})), 64);
  EXPECT_EQ(ReadFile(folder / "a.bin", 1 << 20), ReadFile(known, 1 << 20));
}

TEST(Shards, FaultsNameTheFile) {
  const TempFolder folder;
  const Path good = Fixture("speedrun/val_000000.bin");
  const std::string bytes = ReadFile(good, 1 << 20);
  const auto fault = [&](const std::string& content) {
    return ErrorOf([&] { Shards(FindShards({good, folder.Write("a.bin", content)})); });
  };
  EXPECT_THAT(fault(bytes.substr(0, 1500)), HasSubstr("a.bin has 1500 bytes"));
  EXPECT_THAT(fault(bytes.substr(0, 8)), HasSubstr("a.bin has 8 bytes"));
  EXPECT_THAT(fault(std::string(bytes).replace(4, 1, "\2")), HasSubstr("a.bin is a shard of version 2"));
  EXPECT_THAT(fault("Some text."), HasSubstr("a.bin is not a shard"));
  EXPECT_THAT(ErrorOf([&] { FindShards({good, folder / "b*"}); }), HasSubstr("b* matches no files"));
  EXPECT_THAT(FindShards({folder / "a.bin"}), ElementsAre());
}

TEST(Shards, NumpyFilesGiveWhatNumpySaved) {
  for (const std::string type : {"uint8", "uint16", "int32", "int64"}) {
    EXPECT_THAT(Tokens(Shards(FindShards({Fixture("grain") / (type + ".npy")}))), ElementsAre(3, 0, 200, 5)) << type;
  }
  EXPECT_THAT(ErrorOf([] { Shards({Fixture("grain/float32.npy")}); }), HasSubstr("float32.npy holds \"<f4\""));
  EXPECT_THAT(ErrorOf([] { Shards({Fixture("grain/square.npy")}); }), HasSubstr("the shape \"(2, 2)\""));
  const TempFolder folder;
  const std::string bytes = ReadFile(Fixture("grain/int64.npy"), 1 << 10);
  const auto fault = [&](const std::string& content) {
    return ErrorOf([&] { Shards({folder.Write("a.npy", content)}).ReadAll(-1, folder / "cache"); });
  };
  EXPECT_THAT(fault(bytes.substr(0, 50)), HasSubstr("cut short"));
  EXPECT_THAT(fault(bytes.substr(0, bytes.size() - 8)), HasSubstr("the 4 tokens that it counts"));
  EXPECT_THAT(fault(std::string(bytes).replace(bytes.size() - 2, 1, "\1")), HasSubstr("negative, or past"));
}

TEST(Shards, ARawFileHasTheTypeThatIsNamed) {
  const TempFolder folder;
  const Path file = folder.Write("a.NPY", std::string("\1\0\2\3\4\0\5\0", 8));
  EXPECT_THAT(Tokens(Shards(FindShards({file}), 2)), ElementsAre(1, 0x302, 4, 5));
  EXPECT_THAT(ErrorOf([&] { Shards({file}, 4).ReadAll(-1, folder / "cache"); }), HasSubstr("check npy_dtype"));
  EXPECT_THAT(ErrorOf([&] { Shards({folder.Write("b.npy", "123456")}, 4); }), HasSubstr("Check npy_dtype"));
}

TEST(Olmo, TheRowsAreMaxTexts) {
  const auto index = OlmoIndex::Read(Fixture("grain/index.json"), "gs://olmo", Fixture("grain").string());
  RowBatches batches = InOrder(index.Open(), {.length = index.length, .instances = true, .mask_repeats = true});
  Batch batch = MakeBatch(1, index.length);
  for (const nlohmann::json& row : Recorded("olmo_rows")) {
    ASSERT_TRUE(batches.Next(batch));
    EXPECT_EQ(nlohmann::json(IdsOf(batch.inputs)), row["inputs"]);
    EXPECT_EQ(nlohmann::json(IdsOf(batch.targets)), row["targets"]);
    EXPECT_EQ(nlohmann::json(IdsOf(batch.positions)), row["inputs_position"]);
    EXPECT_EQ(nlohmann::json(IdsOf(batch.segments)), row["inputs_segmentation"]);
    EXPECT_EQ(nlohmann::json(IdsOf(batch.scored)), row["targets_segmentation"]);
  }
  EXPECT_FALSE(batches.Next(batch));

  OlmoIndex stale = index;
  ++stale.tokens[1];
  EXPECT_THAT(ErrorOf([&] { stale.Open(); }), HasSubstr("part-1.npy has 60 tokens"));
  EXPECT_THAT(ErrorOf([&] { OlmoIndex::Read(index.file, "gs://olmo", "nowhere").Open(); }),
              HasSubstr("olmo_path_remap"));
  EXPECT_THAT(ErrorOf([] { OlmoIndex::Read(Fixture("grain/record.json"), "", ""); }), HasSubstr("is no index"));
}

TEST(Olmo, JunkIsWhatMaxTextTakesForIt) {
  for (const nlohmann::json& run : Recorded("repeats")) {
    std::vector<int32_t> ids;
    for (int i = 0; i < run["before"]; ++i) ids.push_back(100 + i);
    for (int i = 0; i < run["length"]; ++i) ids.push_back(i % run["period"].get<int>());
    for (int i = 0; i < 30; ++i) ids.push_back(200 + i);
    EXPECT_NE(IsRepetitive(ids), run["clean"].get<bool>()) << run;
  }
}

}  // namespace
}  // namespace weft
