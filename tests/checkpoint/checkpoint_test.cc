#include "weft/checkpoint/checkpoint.h"

#include <csignal>
#include <cstring>
#include <set>
#include <vector>

#include "support/files.h"
#include "support/full_disk.h"
#include "support/pieces.h"
#include "weft/checkpoint/recover.h"

namespace weft {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class CheckpointTest : public ::testing::Test {
 protected:
  // The weights are {step, 0.5}.
  void Save(int64_t step, int64_t keep = 0, const std::function<void(const Path&)>& extras = {}) const {
    SaveCheckpoint(checkpoints_, {.step = step},
                   {{"w", Whole(Array::Floats({2}, std::vector{static_cast<float>(step), 0.5F}))}},
                   {{"mu/w", Whole(Array(kF32, {1000}))}, {"count", Whole(Array::Ints({}, std::vector{9}))}},
                   {.retention = {.newest = keep}, .write_extras = extras});
  }

  double LatestWeight() const {
    const Array weight(kF32, {2});
    LoadParams(FindCheckpoint(checkpoints_), {{"w", Whole(weight)}});
    return weight.At(0);
  }

  std::set<std::string> Folders() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(checkpoints_)) names.insert(entry.path().filename());
    return names;
  }

  TempFolder run_;
  Path checkpoints_ = run_ / "checkpoints";
};

TEST_F(CheckpointTest, RestoresTensorsAndExtraFiles) {
  Save(7, 0, [](const Path& folder) { WriteFile(folder / "tokenizer.json", "{}"); });
  const Array narrow(kBF16, {2});
  const Array count(kI32, {});
  LoadParams(checkpoints_ / "7", {{"w", Whole(narrow)}});
  LoadOptimizer(checkpoints_ / "7", {{"mu/w", Whole(Array(kF32, {1000}))}, {"count", Whole(count)}});
  EXPECT_THAT(narrow.As(kF32).floats(), ElementsAre(7, 0.5));
  EXPECT_EQ(count.At(0), 9);
  EXPECT_EQ(ReadFile(checkpoints_ / "7/tokenizer.json", 10), "{}");
  EXPECT_EQ(ReadManifest(checkpoints_ / "7").step, 7);
}

TEST_F(CheckpointTest, NamesATensorThatDoesNotFitAndFillsNothing) {
  Save(7);
  const Path saved = checkpoints_ / "7";
  const Array weight(kF32, {2});
  EXPECT_THAT(ErrorOf([&] { LoadParams(saved, {{"w", Whole(weight)}, {"x", Whole(Array(kF32, {3, 4}))}}); }),
              HasSubstr("no tensor 'x', expected as float32[3, 4]"));
  EXPECT_EQ(weight.At(0), 0);
  EXPECT_THAT(ErrorOf([&] { LoadParams(saved, {{"w", Whole(Array(kF32, {1, 2}))}}); }),
              HasSubstr("'w' as float32[2], expected as float32[1, 2]"));
  EXPECT_THAT(ErrorOf([&] { LoadParams(saved, {{"w", Whole(Array(kI32, {2}))}}); }), HasSubstr("expected as int32[2]"));
  EXPECT_THAT(ErrorOf([&] { LoadOptimizer(saved, {{"count", Whole(Array(kI32, {}))}}); }),
              HasSubstr("'mu/w' as float32[1000], for which this config has no place"));
}

TEST_F(CheckpointTest, KeepsTheNewestByNumber) {
  EXPECT_EQ(LatestCheckpoint(checkpoints_), std::nullopt);
  for (const int step : {0, 8, 9}) Save(step);
  EXPECT_THAT(Folders(), ElementsAre("0", "8", "9"));
  Save(10, 2);
  EXPECT_THAT(Folders(), ElementsAre("10", "9"));
  EXPECT_EQ(LatestCheckpoint(checkpoints_), checkpoints_ / "10");
}

TEST_F(CheckpointTest, KeepsAPeriodAndMovesTheRest) {
  for (int64_t step = 3; step < 8; ++step) {
    SaveCheckpoint(checkpoints_, {.step = step}, {{"w", Whole(Array(kF32, {2}))}}, {}, {{1, 4, run_ / "bin"}});
  }
  EXPECT_THAT(Folders(), ElementsAre("4", "7"));
  EXPECT_EQ(Catalog(run_ / "bin").Published().size(), 3);
  EXPECT_NO_THROW(Verify(run_ / "bin/6"));
}

TEST_F(CheckpointTest, DamageToAnyFileIsSetAsideForTheCheckpointBefore) {
  const auto extras = [](const Path& folder) { WriteFile(folder / "tokenizer.json", "{}"); };
  Save(1, 0, extras);
  for (const char* name : {"manifest.json", "params.safetensors", "optimizer.safetensors", "tokenizer.json"}) {
    for (const std::string_view harm : {"flipped", "cut", "longer", "lost"}) {
      Save(2, 0, extras);
      ASSERT_EQ(Recover(checkpoints_), checkpoints_ / "2");
      const Path file = checkpoints_ / "2" / name;
      std::string bytes = ReadFile(file, 1 << 20);
      if (harm == "flipped") bytes[bytes.size() - 2] ^= 1;
      bytes.resize(bytes.size() + (harm == "longer" ? 1 : 0) - (harm == "cut" ? 1 : 0));
      harm == "lost" ? RemoveAll(file) : WriteFile(file, bytes);
      EXPECT_THAT(ErrorOf([&] { Verify(checkpoints_ / "2"); }), HasSubstr(file.string())) << harm;
      EXPECT_EQ(Recover(checkpoints_), checkpoints_ / "1") << name << " " << harm;
    }
  }
  EXPECT_EQ(Folders().size(), 17);
  EXPECT_THAT(Folders(), ::testing::IsSupersetOf({"2.damaged", "2.damaged-16"}));
}

TEST_F(CheckpointTest, ReadersShareTheCheck) {
  SaveCheckpoint(checkpoints_, {.step = 1}, {{"w", Whole(Array(kF32, {5 << 20}))}}, {});
  const std::string whole = ReadFile(checkpoints_ / "1/params.safetensors", 1 << 25);
  for (const size_t at : {size_t{9}, whole.size() - 1}) {
    run_.Write("checkpoints/1/params.safetensors", std::string(whole).replace(at, 1, "x"));
    int found = 0;
    for (int reader = 0; reader < 3; ++reader) {
      found += ErrorOf([&] { Verify(checkpoints_ / "1", reader, 3); }) == "(no error)" ? 0 : 1;
    }
    EXPECT_EQ(found, 1);
  }
}

TEST_F(CheckpointTest, ARunWithOnlyDamagedOnesDoesNotStartAfresh) {
  EXPECT_EQ(Recover(checkpoints_), std::nullopt);
  Save(1);
  run_.Write("checkpoints/1/params.safetensors", "");
  EXPECT_THAT(ErrorOf([&] { Recover(checkpoints_); }), AllOf(HasSubstr("every checkpoint"), HasSubstr("has 0 bytes")));
  EXPECT_THAT(Folders(), ElementsAre("1"));
  EXPECT_EQ(Recover(checkpoints_, /*elsewhere=*/0), std::nullopt);
  EXPECT_THAT(ErrorOf([&] { Recover(checkpoints_); }), HasSubstr("every checkpoint"));
}

TEST_F(CheckpointTest, ARunThatLostItsFolderPublishesNothing) {
  Save(1);
  bool lost = false;
  const SaveOptions options{.retention = {.newest = 1},
                            .write_extras = [&](const Path&) { lost = true; },
                            .confirm = [&] { Require(!lost, "taken over"); }};
  EXPECT_THAT(ErrorOf([&] { SaveCheckpoint(checkpoints_, {.step = 2}, {}, {}, options); }), HasSubstr("taken over"));
  EXPECT_EQ(LatestWeight(), 1);
}

TEST_F(CheckpointTest, ReplacesACheckpointOfTheSameStep) {
  Save(3, 1, [](const Path& folder) { WriteFile(folder / "old", ""); });
  Save(3, 1);
  EXPECT_THAT(Folders(), ElementsAre("3"));
  EXPECT_FALSE(std::filesystem::exists(checkpoints_ / "3/old"));
  EXPECT_EQ(LatestWeight(), 3);
}

TEST_F(CheckpointTest, AFullDiskLeavesTheLastOneWhole) {
  Save(1);
  std::string error;
  {
    const FullDisk full(1000);
    error = ErrorOf([&] { Save(2, 1); });
  }
  EXPECT_THAT(error, AllOf(HasSubstr("step 2 was not saved"), HasSubstr("disk space"), HasSubstr("/1 is whole")));
  EXPECT_THAT(Folders(), ElementsAre("1"));
  EXPECT_EQ(LatestWeight(), 1);
}

TEST_F(CheckpointTest, AKillDuringASaveLosesNothingAndBlocksNothing) {
  Save(1);
  EXPECT_EXIT(Save(2, 1, [](const Path&) { std::raise(SIGKILL); }), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(Folders(), ElementsAre("1", "2.draft"));
  EXPECT_EQ(LatestWeight(), 1);
  Save(2, 1);
  EXPECT_THAT(Folders(), ElementsAre("2"));
}

TEST_F(CheckpointTest, PassesOverLeftoversAndLeavesTheUsersFolders) {
  Save(1);
  for (const char* name : {"5.removed/manifest.json", "6/notes.txt", "7-best/manifest.json", "a.draft/x"}) {
    run_.Write(Path("checkpoints") / name, "");
  }
  EXPECT_EQ(LatestWeight(), 1);
  Save(6, 1);
  EXPECT_THAT(Folders(), ElementsAre("6", "6.damaged", "7-best", "a.draft"));
  EXPECT_EQ(LatestWeight(), 6);
}

TEST_F(CheckpointTest, FindsWhatTheUserMeans) {
  EXPECT_THAT(ErrorOf([&] { FindCheckpoint(run_.path()); }), HasSubstr("no checkpoint in"));
  Save(1);
  Save(2);
  for (const char* path : {"", "checkpoints", "checkpoints/"})
    EXPECT_EQ(FindCheckpoint(run_ / path), checkpoints_ / "2");
  for (const char* path : {"1", "1/", "1/items", "1/items/"}) {
    EXPECT_EQ(FindCheckpoint(checkpoints_ / path), checkpoints_ / "1");
  }
  EXPECT_THAT(ErrorOf([&] { FindCheckpoint(checkpoints_ / "3/items"); }), HasSubstr("does not exist"));
  EXPECT_THAT(ErrorOf([&] { FindCheckpoint(checkpoints_ / "1/manifest.json"); }), HasSubstr("no checkpoint in"));
}

TEST_F(CheckpointTest, NeitherReadsNorOverwritesOrbax) {
  run_.Write("checkpoints/4/items/_METADATA", "{}");
  for (const char* path : {"", "checkpoints", "checkpoints/4", "checkpoints/4/items"}) {
    EXPECT_THAT(ErrorOf([&] { FindCheckpoint(run_ / path); }), HasSubstr("Orbax")) << path;
  }
  EXPECT_THAT(ErrorOf([&] { Save(4); }), HasSubstr("Orbax"));
  EXPECT_TRUE(std::filesystem::exists(checkpoints_ / "4/items/_METADATA"));
}

Array Counting(const Shape& shape) {
  Array array(kF32, shape);
  for (int64_t i = 0; i < array.count(); ++i) array.Set(i, static_cast<double>(i + 1));
  return array;
}

TEST_F(CheckpointTest, AnyCutIsReadFromAnyOther) {
  // Rows are shorter than a page, longer, and longer than what is read at once.
  for (const Shape& shape : std::vector<Shape>{{7}, {5, 3, 4}, {3, 4, 2500}, {2, 3, 100'000}}) {
    const Array whole = Counting(shape);
    for (uint64_t seed = 0; seed < 4; ++seed) {
      Pieces saved = CutAtRandom(kF32, shape, Random(seed));
      for (const Piece& piece : saved.local) CopyOverlap(Whole(whole).local[0], piece);
      saved.local.push_back({Array(kF32, saved.local[0].array.shape()), saved.local[0].offset, /*primary=*/false});
      SaveCheckpoint(checkpoints_, {.step = 1}, {{"w", saved}}, {});
      const Pieces read = CutAtRandom(kF32, shape, Random(seed / 2 * 2));
      LoadParams(checkpoints_ / "1", {{"w", read}});
      EXPECT_EQ(std::memcmp(Assemble(read).data(), whole.data(), whole.bytes()), 0) << whole.count() << " " << seed;
    }
  }
}

TEST_F(CheckpointTest, AReaderChecksTheBlocksThatItNeeds) {
  constexpr int64_t kRow = Checksums::kBlockBytes / 4;
  SaveCheckpoint(checkpoints_, {.step = 1}, {{"w", Whole(Counting({6, kRow}))}}, {});
  std::string bytes = ReadFile(checkpoints_ / "1/params.safetensors", 1 << 24);
  bytes[4 * Checksums::kBlockBytes + 1000] ^= 1;
  run_.Write("checkpoints/1/params.safetensors", bytes);
  const auto load = [&](int64_t first, int64_t rows) {
    LoadParams(checkpoints_ / "1", {{"w", {kF32, {6, kRow}, {{Array(kF32, {rows, kRow}), {first, 0}}}}}});
  };
  EXPECT_NO_THROW(load(0, 3));
  EXPECT_NO_THROW(load(5, 1));
  EXPECT_THROW(load(4, 1), Damaged);
  EXPECT_THAT(ErrorOf([&] { load(0, 6); }), HasSubstr("params.safetensors is damaged: bytes 4194304 to 5242879"));
}

TEST_F(CheckpointTest, PiecesMustCoverTheirTensorOnce) {
  const Array half = Counting({2, 3});
  const auto save = [&](const std::vector<Piece>& pieces) {
    SaveCheckpoint(checkpoints_, {.step = 1}, {{"w", {kF32, {4, 3}, pieces}}}, {});
  };
  EXPECT_THAT(ErrorOf([&] { save({{half, {0, 0}}}); }), HasSubstr("a piece of tensor 'w' is missing"));
  EXPECT_THAT(ErrorOf([&] { save({{half, {0, 0}}, {half, {1, 0}}}); }), HasSubstr("pieces of tensor 'w' overlap"));
  EXPECT_THAT(Folders(), ElementsAre());

  save({{half, {0, 0}}, {half, {2, 0}}});
  const std::string index = ReadFile(checkpoints_ / "1/params.index.json", 1000);
  WriteManifest(checkpoints_ / "1", {.step = 1});  // Without checksums, which would find the changes first.
  const auto load = [&](const std::string& from, const std::string& to, const Piece& piece) {
    run_.Write("checkpoints/1/params.index.json", std::string(index).replace(index.rfind(from), from.size(), to));
    return ErrorOf([&] { LoadParams(checkpoints_ / "1", {{"w", {kF32, {4, 3}, {piece}}}}); });
  };
  const Piece all{Array(kF32, {4, 3}), {0, 0}};
  EXPECT_THAT(load("[2,0]", "[0,0]", all), AllOf(HasSubstr("params.index.json is damaged"), HasSubstr("overlap")));
  EXPECT_THAT(load("[2,0]", "[3,0]", all), HasSubstr("lies outside"));
  EXPECT_THAT(load("params-", "../", all), HasSubstr("outside its folder"));
  EXPECT_THAT(load("]}}", "", all), HasSubstr("is damaged"));
  EXPECT_THAT(load("00000", "00001", all), HasSubstr("params-00001.safetensors: No such file"));
  EXPECT_EQ(load("00000", "00001", {Array(kF32, {2, 3}), {0, 0}}), "(no error)");  // That file is not needed.
}

TEST(Manifest, KeepsItsTextExactly) {
  const TempFolder folder;
  const Manifest manifest{5'000'000'000,
                          {{"prompt", "\"é\\n\""}, {"steps", "10"}},
                          R"({"b": 1, "a":2})",
                          {{"data", "f0"}},
                          96,
                          2,
                          true,
                          true,
                          {{"a", Checksums::Of("123456789")}, {"empty", {}}}};
  WriteManifest(folder.path(), manifest);
  EXPECT_EQ(ReadManifest(folder.path()), manifest);
  EXPECT_THAT(ReadFile(folder / "manifest.json", 1000), HasSubstr("e3069283"));  // The standard's check value.
}

TEST(Manifest, NoFlippedBitGoesUnnoticed) {
  const TempFolder folder;
  WriteManifest(folder.path(), {.step = 1, .files = {{"a", Checksums::Of("a")}}});
  const std::string whole = ReadFile(folder / "manifest.json", 1000);
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string text = whole;
    text[bit / 8] = static_cast<char>(text[bit / 8] ^ (1 << bit % 8));
    folder.Write("manifest.json", text);
    EXPECT_THROW(ReadManifest(folder.path()), Damaged) << bit;
  }
}

TEST(Manifest, RefusesANewerVersionAndDamage) {
  const TempFolder folder;
  const auto refusal = [&](std::string_view text) {
    folder.Write("manifest.json", text);
    return ErrorOf([&] { ReadManifest(folder.path()); });
  };
  EXPECT_THAT(refusal(R"({"format_version": 4})"), HasSubstr("Use a newer Weft"));
  for (const char* text :
       {"", "[]", R"({"format_version": 1, "step": 3})",
        R"({"format_version": 1, "step": 1.5, "config": {}, "data_position": "", "fingerprints": {}})",
        R"({"format_version": 1, "step": -1, "config": {}, "data_position": "", "fingerprints": {}})",
        R"({"format_version": 1, "step": 1, "config": {"a": 1}, "data_position": "", "fingerprints": {}})"}) {
    EXPECT_THAT(refusal(text), HasSubstr("manifest.json is damaged")) << text;
  }
}

}  // namespace
}  // namespace weft
