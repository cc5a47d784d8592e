// From documents to batches.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include "data/grain.h"
#include "support/files.h"
#include "support/full_disk.h"
#include "weft/base/random.h"
#include "weft/data/documents.h"
#include "weft/data/packed_rows.h"
#include "weft/data/read_ahead.h"
#include "weft/data/row_batches.h"
#include "weft/data/train_tokenizer.h"
#include "weft/tokenizer/stages.h"

namespace weft {
namespace {

using Ids = std::vector<int32_t>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

// Id 0 is both BOS and EOS here, and is also what padding holds.
Tokenizer TheTokenizer() {
  constexpr std::string_view kAddsBos = R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "bos"}}, {"Sequence": {}}], "special_tokens": {"bos": {"ids": [0]}}})";
  static const Tokenizer tokenizer = Tokenizer::Parse(
      ReplaceAll(ReadFile(Fixture("tokenizer/tokenizer.json"), 1 << 20), R"("post_processor":null)", kAddsBos));
  return tokenizer;
}

std::string RandomText(Random random, int64_t words) {
  constexpr const char* kWords[] = {" the", " loom", "'s",   " 织布", "12345",
                                    ", ",   "  ",    "weft", " café", "<|endoftext|>."};
  std::string text = "A";
  for (int64_t i = 0; i < words; ++i) text += kWords[random.Below(i, std::size(kWords))];
  return text;
}

Ids Flatten(const Batch& batch) {
  Ids all;
  for (const Array& array : {batch.inputs, batch.targets, batch.positions, batch.segments, batch.scored}) {
    for (const int32_t value : array.ints()) all.push_back(value);
  }
  return all;
}

// Each segment of the remaining batches as its inputs and then its last target, having checked the batches' form.
std::vector<Ids> Segments(BatchSource& source, int64_t rows, int64_t length, int64_t max_segments = INT32_MAX) {
  std::vector<Ids> found;
  for (Batch batch = MakeBatch(rows, length); source.Next(batch);) {
    for (int64_t at = 0; at < rows * length; ++at) {
      const int32_t segment = batch.segments.ints()[at];
      const int32_t before = at % length == 0 ? 0 : batch.segments.ints()[at - 1];
      EXPECT_EQ(batch.scored.ints()[at], segment != 0);
      if (segment == 0) continue;
      if (segment != before) {
        EXPECT_TRUE(segment == before + 1 && (before != 0 || at % length == 0) && segment <= max_segments);
        found.push_back({batch.inputs.ints()[at]});
      }
      EXPECT_EQ(batch.inputs.ints()[at], found.back().back());
      EXPECT_EQ(batch.positions.ints()[at], found.back().size() - 1);
      found.back().push_back(batch.targets.ints()[at]);
    }
  }
  return found;
}

const RowFacts& Facts(const std::shared_ptr<RowBatches>& batches) { return batches->sources()[0].rows->facts(); }

struct TextOptions {
  int64_t length = 0;
  PackingType packing = PackingType::kBestFit;
  int64_t max_segments = 0;
  bool truncate = false, joined = false, shuffle = true;
  uint64_t seed = 0;
  int64_t epochs = 1;
  bool add_bos = true, add_eos = true;
  int64_t vocab_size = 0;
};

class RowsTest : public testing::Test {
 protected:
  std::shared_ptr<Rows> Pack(const Path& file, const TextOptions& o) const {
    const auto mark = [](bool wanted) { return wanted ? std::optional(0) : std::nullopt; };
    const auto documents = TokenizeDocuments(
        Corpus({{file}}), {&tokenizer_, {mark(o.add_bos), mark(o.add_eos)}, {}, o.vocab_size, folder_ / "cache"});
    return std::make_shared<PackedRows>(
        documents,
        PackDocuments(*documents, {o.length, o.packing, o.max_segments, o.truncate, o.joined, o.shuffle, o.seed}));
  }

  std::shared_ptr<RowBatches> Open(const Path& file, const TextOptions& o) const {
    return std::make_shared<RowBatches>(std::vector<RowSource>{{Pack(file, o)}},
                                        RowOptions{o.length, o.shuffle, o.seed, o.epochs});
  }

  // The only one of its kind.
  Path Entry(std::string_view kind) const {
    for (const FileInfo& entry : ListFolder(folder_ / "cache")) {
      if (entry.path.filename().string().starts_with(kind)) return entry.path;
    }
    return {};
  }

  Path WriteRecords(const std::vector<std::string>& texts) {
    std::string lines;
    for (const std::string& text : texts) lines += "{\"text\": \"" + text + "\"}\n";
    return folder_.Write(fmt::format("{}/a.jsonl", files_++), lines);
  }

  static std::vector<std::string> RandomTexts(Random random, int count, int most_words) {
    std::vector<std::string> texts;
    for (int i = 0; i < count; ++i) texts.push_back(RandomText(random.Fork(i), random.Below(i, most_words)));
    return texts;
  }

  TempFolder folder_;
  Tokenizer tokenizer_ = TheTokenizer();
  int files_ = 0;
};

TEST_F(RowsTest, EveryTokenButTheFirstIsATargetOnceAnEpoch) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    const auto draw = [random = Random(seed)](int i, int bound) { return static_cast<int>(random.Below(i, bound)); };
    const TextOptions options{.length = 1 + draw(0, 40),
                              .packing = draw(1, 2) > 0 ? PackingType::kBestFit : PackingType::kFirstFit,
                              .max_segments = draw(2, 4),
                              .truncate = draw(9, 3) == 0,
                              .shuffle = draw(3, 4) > 0,
                              .seed = seed,
                              .epochs = 1 + draw(4, 3),
                              .add_bos = draw(5, 2) > 0,
                              .add_eos = draw(6, 4) > 0};
    const auto texts = RandomTexts(Random(seed).Fork("texts"), 3 + draw(7, 30), 25);
    std::vector<Ids> expected;
    int64_t tokens = 0, dropped = 0;
    for (const std::string& text : texts) {
      Ids ids = TheTokenizer().Encode(text);
      if (options.add_bos) ids.insert(ids.begin(), 0);
      if (options.add_eos) ids.push_back(0);
      tokens += std::ssize(ids);
      for (; options.truncate && std::ssize(ids) > options.length + 1; ++dropped) ids.pop_back();
      for (int64_t at = 0; at + 1 < std::ssize(ids); at += options.length) {
        const Ids piece(ids.begin() + at, ids.begin() + std::min(at + options.length + 1, std::ssize(ids)));
        expected.insert(expected.end(), options.epochs, piece);
      }
    }
    const auto source = Open(WriteRecords(texts), options);
    EXPECT_EQ(Facts(source).documents, texts.size());
    EXPECT_EQ(Facts(source).tokens, tokens);
    EXPECT_EQ(Facts(source).dropped_tokens, dropped);
    const int64_t most = options.max_segments > 0 ? options.max_segments : INT32_MAX;
    std::vector<Ids> found = Segments(*source, 1 + draw(8, 5), options.length, most);
    std::ranges::sort(found);
    std::ranges::sort(expected);
    ASSERT_TRUE(found == expected) << "seed " << seed;
  }
}

TEST_F(RowsTest, ResumesAnywhereAndAgain) {
  const Path file = WriteRecords(RandomTexts(Random(3), 20, 20));
  const TextOptions options{.length = 16, .seed = 5, .epochs = 3};
  const auto unbroken = Open(file, options);
  Batch expected = MakeBatch(4, 16);
  Batch batch = MakeBatch(4, 16);
  std::string position = unbroken->Position();
  int64_t steps = 0;
  for (bool more = true; more; steps += more) {
    const auto resumed = Open(file, options);
    resumed->Seek(position);
    more = unbroken->Next(expected);
    ASSERT_EQ(resumed->Next(batch), more);
    ASSERT_EQ(Flatten(batch), Flatten(expected));
    position = resumed->Position();
  }
  EXPECT_EQ(steps, (3 * unbroken->RowsIn(1) + 3) / 4);
  EXPECT_THAT(ErrorOf([&] { Open(file, {.length = 8})->Seek(position); }), HasSubstr("rows an epoch"));
  EXPECT_THAT(ErrorOf([&] { unbroken->Seek("{}"); }), HasSubstr("not a position"));
}

// Each document is one id many times over, so its samples can be counted wherever they turn up. The run is stopped
// at random, and goes on from the position alone, with another number of hosts and another size of batch.
TEST_F(RowsTest, EverySampleIsSeenOnceAnEpochAcrossResumesAndHostCounts) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    auto draw = [random = Random(seed), n = 0](int64_t bound) mutable {
      return std::bit_cast<int64_t>(random.Below(n++, bound));
    };
    const TextOptions options{.length = 2 + draw(12),
                              .packing = static_cast<PackingType>(draw(3)),
                              .max_segments = draw(4),
                              .shuffle = draw(4) > 0,
                              .seed = seed,
                              .epochs = 1 + draw(3)};
    std::vector<Path> files(1 + draw(3));
    std::vector<double> weights;
    std::vector<std::map<int32_t, int64_t>> samples(files.size());
    for (int32_t source = 0; source < std::ssize(files); ++source) {
      std::string lines;
      for (int32_t id = 100 * source + 5 + static_cast<int32_t>(draw(20)); id > 100 * source; --id) {
        samples[source][id] = 1 + draw(20);
        lines += nlohmann::json{{"text", Ids(samples[source][id] + 1, id)}}.dump() + "\n";
      }
      files[source] = folder_.Write(fmt::format("{}-{}.jsonl", seed, source), lines);
      weights.push_back(static_cast<double>(1 + draw(5)));
    }
    const auto open = [&] {
      std::vector<RowSource> sources(files.size());
      for (size_t i = 0; i < files.size(); ++i) sources[i] = {Pack(files[i], options), weights[i]};
      return std::make_shared<RowBatches>(sources, RowOptions{options.length, options.shuffle, seed, options.epochs});
    };

    const auto unbroken = open();
    std::vector<Ids> expected, found;
    for (Batch batch = MakeBatch(1, options.length); unbroken->Next(batch);) expected.push_back(IdsOf(batch.targets));
    std::string position = open()->Position();
    for (bool more = true; more;) {
      const int64_t hosts = 1 + draw(4), each = 1 + draw(3);
      std::vector<std::unique_ptr<ReadAhead>> readers;
      std::vector<Batch> batches;
      for (int64_t host = 0; host < hosts; ++host) {
        readers.emplace_back(std::make_unique<ReadAhead>(open()))->Seek(position);
        std::vector<int64_t> rows(each);
        std::iota(rows.begin(), rows.end(), host * each);
        batches.push_back(MakeBatch(rows, hosts * each, options.length));
      }
      for (int64_t steps = 1 + draw(8); more && steps > 0; --steps) {
        const int64_t used = draw(4) == 0 ? 1 + draw(hosts * each) : hosts * each;  // As while the batch ramps up.
        for (int64_t host = 0; host < hosts; ++host) {
          batches[host].total_rows = used;
          more = readers[host]->Next(batches[host]);
          ASSERT_EQ(readers[host]->Position(), readers[0]->Position());
          for (int64_t i = 0; more && i < each && host * each + i < used; ++i) {
            if (batches[host].scored.At(i * options.length) > 0)
              found.push_back(IdsOf(batches[host].targets.Rows(i, i + 1)));
          }
        }
      }
      position = readers[0]->Position();
    }
    ASSERT_TRUE(found == expected) << "seed " << seed;

    // A source starts again only once all its samples have been seen, and the run ends with some source's last epoch.
    std::vector<int64_t> epochs(files.size());
    auto unseen = samples;
    for (const Ids& row : found) {
      const int32_t source = row[0] / 100;
      for (const int32_t id : row) {
        if (id == 0) continue;
        ASSERT_TRUE(unseen[source].contains(id)) << "seed " << seed;
        if (--unseen[source][id] == 0) unseen[source].erase(id);
      }
      if (!unseen[source].empty()) continue;
      unseen[source] = samples[source];
      ++epochs[source];
    }
    ASSERT_EQ(std::ranges::max(epochs), options.epochs) << "seed " << seed;
    for (size_t i = 0; i < files.size(); ++i) EXPECT_TRUE(epochs[i] < options.epochs || unseen[i] == samples[i]);
  }
}

TEST(Packer, PacksAsGrainDoes) {
  for (const nlohmann::json& packing : Recorded("packings")) {
    const std::map<std::string, PackingType> kinds{{"first_fit", PackingType::kFirstFit},
                                                   {"best_fit", PackingType::kBestFit},
                                                   {"concat_then_split", PackingType::kConcat}};
    nlohmann::json rows;
    Packer packer(kinds.at(packing["kind"]), Recorded("length"), packing["max_segments"], [&](auto pieces) {
      nlohmann::json& row = rows.emplace_back();
      for (const Segment& piece : pieces) row.push_back({piece.first / 1000, piece.length});
    });
    for (int64_t document = 0; const int64_t length : packing["lengths"]) packer.Add({1000 * document++, length});
    packer.Finish();
    EXPECT_EQ(rows, packing["rows"]) << packing["kind"];
  }
}

TEST(Mixture, DealsAsGrainDoes) {
  for (const nlohmann::json& recorded : Recorded("mixtures")) {
    const Mixture mixture(recorded["weights"].get<std::vector<double>>());
    nlohmann::json turns;
    for (int64_t place = 0; place < 100; ++place) turns.push_back({mixture.At(place).source, mixture.At(place).number});
    EXPECT_EQ(turns, recorded["turns"]);
  }
  EXPECT_THAT(Mixture(std::vector{0.001, 0.7, 0.299}).Counts(1'000'000'000'000),
              ElementsAre(1'000'000'000, 700'000'000'000, 299'000'000'000));
}

TEST(Mixture, IsWrittenAsInMaxText) {
  const auto parse = [](const std::vector<std::string>& items) {
    std::string text;
    for (const Ingredient& part : ParseMixture("key", items)) {
      text += fmt::format("{}+{}={} ", part.patterns[0], part.patterns.size() - 1, part.weight);
    }
    return text;
  };
  EXPECT_EQ(parse({"a*,0.3; b,c.txt , 7e-1;d,0;", "e,2"}), "a*+0=0.3 b,c.txt+0=0.7 e+0=2 ");
  EXPECT_EQ(parse({"a,b", "c"}), "a,b+1=1 ");
  const TempFolder folder;
  EXPECT_EQ(parse({folder.Write("a;b,2", "")}), (folder / "a;b,2+0=1 ").string());
  EXPECT_THAT(ErrorOf([&] { parse({"a,1;b"}); }), HasSubstr("key has \"b\" without a weight"));
  EXPECT_THAT(ErrorOf([&] { parse({"a,1", "b"}); }), HasSubstr("key has \"b\" without a weight"));
  for (const char* bad : {"a,-1", "a,nan", "a,inf"})
    EXPECT_THAT(ErrorOf([&] { parse({bad}); }), HasSubstr("0 or more"));
  EXPECT_THAT(ErrorOf([&] { parse({"a,0"}); }), HasSubstr("no data a weight above 0"));
  EXPECT_THAT(ErrorOf([&] { ReadMixture(folder.Write("m.json", R"({"a": {"path": "x"}})")); }),
              AllOf(HasSubstr("m.json is no mixture"), HasSubstr("weight")));
}

TEST_F(RowsTest, JoinedRowsAreOneStreamCutUp) {
  const Path file = folder_.Write("a.jsonl", R"({"text": [1, 2, 3]}
                                                {"text": [4]}
                                                {"text": [5, 6, 7, 8, 9, 10]}
                                                {"text": [11]})");
  for (int64_t length = 1; length <= 12; ++length) {
    std::vector<Ids> expected;
    for (int32_t first = 1; first < 11; first += static_cast<int32_t>(length)) {
      Ids& row = expected.emplace_back(std::min<int64_t>(length + 1, 12 - first));
      std::iota(row.begin(), row.end(), first);
    }
    const auto source =
        Open(file, {.length = length, .packing = PackingType::kConcat, .joined = true, .shuffle = false});
    EXPECT_EQ(Segments(*source, 2, length, 1), expected) << length;
    EXPECT_EQ(Facts(source).targets, 10);
  }
}

TEST_F(RowsTest, AnyDamageToTheCacheIsMended) {
  const Path file = WriteRecords(RandomTexts(Random(7), 600, 20));
  const auto all = [&] { return Segments(*Open(file, {.length = 16}), 8, 16); };
  const std::vector<Ids> expected = all();
  for (const char* kind : {"tokens", "rows"}) {
    for (const char* name : {"manifest", "values", "ends"}) {
      const Path path = Entry(kind) / name;
      const std::string sound = ReadFile(path, 1 << 24);
      std::string flipped = sound;
      flipped.at(sound.size() / 2) ^= 4;
      for (const std::string& damaged : {flipped, sound.substr(0, sound.size() - 1), std::string()}) {
        damaged.empty() ? RemoveAll(path) : File(path, File::Mode::kCreate).Write(damaged);
        EXPECT_TRUE(all() == expected) << path;
        EXPECT_TRUE(ReadFile(path, 1 << 24) == sound) << path;
      }
    }
  }

  ReadAhead running(Open(file, {.length = 16}));
  File(Entry("tokens") / "values", File::Mode::kCreate).Write(std::string(1 << 20, 'x'));
  EXPECT_THAT(ErrorOf([&] { Segments(running, 8, 16); }), AllOf(HasSubstr("checksum"), HasSubstr("makes them again")));
  EXPECT_TRUE(all() == expected);
}

TEST_F(RowsTest, TokenizingGoesOnFromWhereItWasStopped) {
  for (int i = 0; i < 3; ++i) WriteRecords(RandomTexts(Random(i), 3000, 20));
  File(folder_ / "0/a.jsonl", File::Mode::kAppend).Write("{broken\n{\"text\": \" \"}\n");
  const Corpus corpus({.patterns = {folder_ / "?/a.jsonl"}, .max_bad_records = 1});
  const auto tokenize = [&](const char* cache) {
    return TokenizeDocuments(
        corpus,
        {.tokenizer = &tokenizer_, .cache = folder_ / cache, .commit_bytes = std::max(8000 / AvailableCores(), 1)});
  };
  const auto whole = tokenize("whole");
  int64_t kept = 0;
  for (const int64_t sixths : {1, 3, 5}) {
    {
      const FullDisk disk(whole->values().bytes() * sixths / 6);
      EXPECT_THAT(ErrorOf([&] { tokenize("cache"); }), HasSubstr("Free some disk space"));
    }
    EXPECT_EQ(CacheEntry::Open(Entry("tokens")), nullptr);
    const int64_t before = std::exchange(kept, CacheEntry::Take(Entry("tokens"))->values().bytes());
    EXPECT_GT(kept, before + whole->values().bytes() / 12);
  }
  const auto resumed = tokenize("cache");
  EXPECT_EQ(resumed->note_bytes, whole->note_bytes);
  EXPECT_EQ(resumed->notes<DocumentNotes>().left_out.bad, 1);
  EXPECT_TRUE(ReadFile(Entry("tokens") / "values", 1 << 24) == ReadFile(whole->folder() / "values", 1 << 24));
}

TEST(CacheEntry, IsFilledOnceForAllWhoAskAtOnce) {
  const TempFolder folder;
  std::atomic<int> fills = 0, right = 0;
  const auto ask = [&] {
    const auto entry = CacheEntry::Get(folder / "entry", [&](CacheEntry& empty) {
      ++fills;
      for (int64_t i = 0; i < 100000; ++i) empty.values().Append(i);
    });
    right += entry->values().At<int64_t>(77777) == 77777;
  };
  std::vector<std::jthread> askers(4);
  for (std::jthread& asker : askers) asker = std::jthread(ask);
  askers.clear();
  EXPECT_EQ(fills, 1);
  EXPECT_EQ(right, 4);
}

TEST(CacheEntry, TheFirstVersionOpens) {
  const TempFolder folder;
  std::filesystem::copy(Fixture("tokens_v1"), folder.path(), std::filesystem::copy_options::recursive);
  const std::vector<FileInfo> entries = ListFolder(folder.path());
  const auto index = CacheEntry::Open(entries.at(0).path), documents = CacheEntry::Open(entries.at(1).path);
  ASSERT_TRUE(index && documents);
  RowBatches batches({{std::make_shared<PackedRows>(documents, index)}}, {.length = 300, .shuffle = false});
  Ids counted(301);
  std::iota(counted.begin(), counted.end(), 0);
  EXPECT_THAT(Segments(batches, 1, 300), ElementsAre(counted, Ids{7, 8}));
}

TEST(CacheEntry, TheFirstVersionWithAttachmentsOpens) {
  const TempFolder folder;
  std::filesystem::copy(Fixture("attachments_v1"), folder.path(), std::filesystem::copy_options::recursive);
  const std::vector<FileInfo> entries = ListFolder(folder.path());
  const auto index = CacheEntry::Open(entries.at(0).path), documents = CacheEntry::Open(entries.at(1).path);
  ASSERT_TRUE(index && documents);
  const PackedRows rows(documents, index);
  EXPECT_THAT(rows.facts().most_pieces, ElementsAre(24, 0));
  const PlacedAttachments kept = rows.AttachmentsOf(0).at(0);
  const std::string image = ReadFile(Fixture("media/files/tiny.png"), 1 << 10);
  EXPECT_THAT(kept.items, ElementsAre(testing::FieldsAre(0, 1, 7, 24, std::ssize(image))));
  EXPECT_TRUE(kept.bytes.starts_with(image));
  EXPECT_EQ(kept.marks.size(), 10 * 6);
}

TEST_F(RowsTest, ALongFileGetsTheIdsOfItsWholeText) {
  const std::string text = RandomText(Random(4), 110000) + std::string(600000, '7') + RandomText(Random(5), 1000);
  const auto source = Open(folder_.Write("a.txt", text), {.length = 4096, .shuffle = false, .add_bos = false});
  Ids expected = TheTokenizer().Encode(text);
  expected.push_back(0);
  Ids found = {expected[0]};
  for (Batch batch = MakeBatch(1, 4096); source->Next(batch);) {
    const auto targets = batch.targets.ints().first(std::ranges::count(batch.scored.ints(), 1));
    found.insert(found.end(), targets.begin(), targets.end());
  }
  EXPECT_TRUE(found == expected);
}

TEST_F(RowsTest, BatchesMixDocumentsInAnOrderOfTheSeedAndTheEpoch) {
  std::vector<std::string> texts;
  for (const char mark : std::string_view("!$%&()+?@^{}~QXZ")) texts.emplace_back(8 * 32 + 1, mark);
  const Path file = WriteRecords(texts);
  std::set<Ids> orders;
  for (const uint64_t seed : {0, 1}) {
    const auto source = Open(file, {.length = 8, .seed = seed, .epochs = 0, .add_bos = false, .add_eos = false});
    ASSERT_EQ(source->RowsIn(1), 16 * 32);
    Batch batch = MakeBatch(32, 8);
    for (int step = 0; step < 3 * 16; ++step) {
      ASSERT_TRUE(source->Next(batch));
      EXPECT_GE(std::set(batch.inputs.ints().begin(), batch.inputs.ints().end()).size(), 10);
      orders.insert(Flatten(batch));
    }
  }
  EXPECT_EQ(orders.size(), 2 * 3 * 16);
}

TEST_F(RowsTest, PackingWastesLittle) {
  const auto source = Open(WriteRecords(RandomTexts(Random(6), 12000, 30)), {.length = 64});
  EXPECT_GT(Facts(source).targets, 0.97 * 64 * source->RowsIn(1));
}

TEST_F(RowsTest, MarksInTheTextAreNotDoubled) {
  const auto source = Open(WriteRecords({"<|endoftext|>a<|endoftext|>"}), {.length = 8});
  EXPECT_THAT(Segments(*source, 1, 8), ElementsAre(Ids{0, TheTokenizer().Encode("a")[0], 0}));
}

TEST_F(RowsTest, TheFingerprintFollowsOnlyTheContent) {
  const auto of = [&](const Path& file) {
    return Open(file, {.length = 8, .add_bos = false, .add_eos = false})->Fingerprint();
  };
  const std::string plain = of(folder_.Write("a.txt", "one two\nthree"));
  EXPECT_EQ(of(folder_.Write("other/b.txt", "\ufeffone two\r\nthree")), plain);
  EXPECT_NE(of(folder_.Write("c.txt", "one two\nthrew")), plain);
  EXPECT_NE(of(WriteRecords({"one", " two\\nthree"})), plain);
}

TEST_F(RowsTest, FaultsAreFoundBeforeTheFirstBatch) {
  std::string text;
  for (int i = 0; i < 100000; ++i) text += "Q!\n";
  EXPECT_THAT(ErrorOf([&] { Open(folder_.Write("a.txt", text + "the"), {.length = 8, .vocab_size = 257}); }),
              AllOf(HasSubstr("a.txt:100001:"), HasSubstr("past vocab_size=257")));
  EXPECT_THAT(ErrorOf([&] { Open(WriteRecords({"Q", "Q\\nQ\\nthe"}), {.length = 8, .vocab_size = 257}); }),
              HasSubstr("a.jsonl:2:"));
  const Path kept = WriteRecords({"Q", "the"});
  Open(kept, {.length = 8});
  EXPECT_THAT(ErrorOf([&] { Open(kept, {.length = 8, .vocab_size = 257}); }), HasSubstr("a.jsonl:2:"));
  EXPECT_THAT(ErrorOf([&] { Open(WriteRecords({"Q"}), {.length = 8, .add_bos = false, .add_eos = false}); }),
              HasSubstr("nothing to predict"));
}

TEST_F(RowsTest, RealBooksFillTheirRows) {
  const Path books = Shared("data/text/books-valid");
  SKIP_WITHOUT(books);
  const Corpus corpus({{books}});
  tokenizer_ = TrainTokenizer(corpus, 4096);
  EXPECT_EQ(tokenizer_.size(), 4096);
  const RowFacts facts = Pack(books, {.length = 256})->facts();
  EXPECT_LT(facts.tokens, corpus.bytes() / 3);
  EXPECT_GT(facts.targets, 0.99 * 256 * facts.rows);
}

}  // namespace
}  // namespace weft
