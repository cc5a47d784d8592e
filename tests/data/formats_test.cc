#include <crc32c/crc32c.h>
#include <zlib.h>
#include <zstd.h>

#include <bit>
#include <fstream>
#include <random>
#include <set>

#include "data/corpus_test.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

using Formats = CorpusTest;

std::string Sample(const Path& name) { return ReadFile(Fixture("formats") / name, 1 << 20); }

std::string Zstd(std::string_view text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), 1));
  return packed;
}

// As tests/oracles/formats_oracle.py writes it.
std::string Digest(const Path& file, const std::string& column) {
  const Corpus corpus({.patterns = {file}, .column = column, .max_bad_records = 1 << 20});
  std::string all;
  int64_t documents = 0;
  LeftOut left_out;
  testing::internal::CaptureStderr();
  const std::string error = ErrorOf([&] {
    corpus.Read(corpus.files().at(0), left_out, [&](const Passage& passage) {
      AppendPassage(passage, all);
      all += '\0';
      ++documents;
    });
  });
  testing::internal::GetCapturedStderr();
  if (error != "(no error)") return error.find("not a string or a list of token ids") == error.npos ? error : "refused";
  return fmt::format("{} read, {} blank, {} bad, {}", documents, left_out.blank, left_out.bad,
                     crc32(0, reinterpret_cast<const Bytef*>(all.data()), all.size()));
}

// Returns the files that it compared.
std::set<Path> ExpectAsRecorded(const Path& folder, const Path& digests) {
  std::set<Path> files;
  std::ifstream lines(Fixture(digests));
  for (std::string name, column, digest;
       getline(lines, name, '\t') && getline(lines, column, '\t') && getline(lines, digest);) {
    EXPECT_EQ(Digest(folder / name, column), digest) << name << ", column " << column;
    if (!files.insert(folder / name).second) continue;
    EXPECT_THAT(ErrorOf([&] { DocumentsOf({.patterns = {folder / name}, .column = "absent"}); }),
                AllOf(HasSubstr(name), HasSubstr("no column \"absent\""), HasSubstr('"' + column + '"')));
  }
  return files;
}

TEST_F(Formats, EveryColumnIsWhatItsOwnLibraryReads) {
  EXPECT_EQ(ExpectAsRecorded(Fixture("formats"), "formats.tsv").size(), 14);
}

TEST_F(Formats, SoIsEveryColumnOfPublishedFiles) {
  const Path shared = Shared("data/formats");
  SKIP_WITHOUT(shared);
  std::set<Path> found;
  for (const char* folder : {"arrayrecord", "arrow", "csv", "jsonl", "parquet", "tfrecord"}) {
    const Corpus corpus({.patterns = {shared / folder}});
    for (const DataFile& file : corpus.files()) found.insert(file.path);
  }
  EXPECT_EQ(ExpectAsRecorded(shared, "formats_shared.tsv"), found);
}

TEST_F(Formats, ContentTellsWhereTheNameDoesNot) {
  for (const char* name : {"a.csv", "a.tsv", "a.jsonl.gz", "a.jsonl.zst", "array.json", "zstd.parquet", "file.arrow",
                           "stream.arrow", "text.tfrecord", "text.tfrecord.gz", "snappy.array_record"}) {
    EXPECT_EQ(DocumentsIn("part-0", Sample(name)), DocumentsOf({.patterns = {Fixture("formats") / name}})) << name;
  }
  EXPECT_THAT(DocumentsIn("a.txt.zst", Zstd("one\r\n") + Zstd("two")), ElementsAre("one\ntwo"));
  EXPECT_THAT(LogOf([&] { EXPECT_THAT(DocumentsIn("a.txt", "n,text\n1,a"), ElementsAre("n,text\n1,a")); }),
              HasSubstr("looks like a table"));
  EXPECT_THAT(FaultIn("a.tfrecord", Sample("zstd.parquet")), HasSubstr("as tfrecord, but is parquet"));
  EXPECT_THAT(FaultIn("a.parquet.zst", Zstd(Sample("zstd.parquet"))), HasSubstr("compressed as a whole"));
  EXPECT_THAT(FaultIn("a.array_record", Sample("transposed.array_record")), HasSubstr("transpose, which"));
}

TEST_F(Formats, AFormatMayBeGiven) {
  EXPECT_THAT(DocumentsIn("a.txt", "one\n\n two\n", {.format = "text"}), ElementsAre("one", " two"));
  EXPECT_THAT(DocumentsIn("b.txt", R"({"text": "b"})", {.format = "json"}), ElementsAre("b"));
  folder_.Write("c.csv", "text\nc");
  EXPECT_THAT(Documents({""}, {.format = "csv"}), ElementsAre("c"));
  EXPECT_THAT(FaultIn("d", "", {.format = "mmap"}), HasSubstr("mmap is no format"));
}

TEST_F(Formats, JsonMaySpreadOverLines) {
  EXPECT_THAT(DocumentsIn("a.json", R"([{"text": "a]\"\\"},{"n": [{}], "text": "b"}, "c"] [] [{"text": [1, 2]}])"),
              ElementsAre("a]\"\\", "b", "c", "1 2 "));
  EXPECT_THAT(DocumentsIn("a.json", "{\n\"text\": \"a\"\n}\n{\n\"text\": \"b\"\n}"), ElementsAre("a", "b"));
  const std::string start = "[\n{\"text\":\n\"a\"},\n";
  EXPECT_THAT(FaultIn("a.json", start + "7]"), HasSubstr("a.json:4: invalid JSON"));
  EXPECT_THAT(FaultIn("a.json", start), HasSubstr("ends within the array"));
  EXPECT_THAT(FaultIn("a.json", start + "{\"text\": \"b"), HasSubstr("a.json:4: invalid JSON: the file ends within"));
  EXPECT_THAT(FaultIn("a.json", start + "{\"text\": \"b},\n{}]"), HasSubstr("a.json:4: invalid JSON: a string"));
  EXPECT_THAT(FaultIn("a.json", start + "\"b\"\n\"c\"]"), HasSubstr("a.json:5: invalid JSON: expected a comma"));
  EXPECT_THAT(FaultIn("a.json", start + R"({"text": [1, 2.5]}])"), HasSubstr("holds a list with 2.5"));
  EXPECT_THAT(FaultIn("a.json", "{\n\"body\": \"a\"}"), HasSubstr(R"(has ["body"])"));
  const std::string deep = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_THAT(DocumentsIn("a.json", R"([{"n": )" + deep + R"(, "text": "a"}])"), ElementsAre("a"));
}

TEST_F(Formats, TablesMayBeUntidy) {
  for (const char* table : {"\ufeffn,text\r\n1,\"a, b\"\r\n\r\n2,c\r\n,\r\n", "n;text\n1;a, b\n2;c",
                            "sep=;\nn;text\n1;a, b\n2;c\n", "Report,\n\n N , Text \n1, \"a, b\" \n2, c\n",
                            "text\na, b\n\"c\"\n", "text\tn\na, b\t1\n\ufefftext\tn\nc\t2\n"}) {
    EXPECT_THAT(DocumentsIn("a.csv", table), ElementsAre("a, b", "c")) << table;
  }
  EXPECT_THAT(DocumentsIn("a.tsv", "text\tn\n\"No,\" she said\t1\n\"open\t2\n"),
              ElementsAre("\"No,\" she said", "\"open"));
  const std::string start = "n,text\n1,\"two\nlines\"\n";
  EXPECT_THAT(FaultIn("a.csv", start + "2,a, b\n"), HasSubstr("a.csv:4: the header has 2 fields and this row has 3"));
  EXPECT_THAT(FaultIn("a.csv", start + "2,\"a\n3,\"b\"\n"), HasSubstr("a.csv:4: a quote is not closed"));
  EXPECT_THAT(FaultIn("a.csv", "text,text\na,b"), HasSubstr("2 columns are named"));
  EXPECT_THAT(FaultIn("a.csv", "kind,body\nimage,a\ntext,b\ntext,c"),
              HasSubstr(R"(a.csv:1: there is no column "text")"));
}

TEST_F(Formats, RecordsMayStraddleBlocks) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> texts;
  std::string json = "[", csv = "text,n\n";
  while (csv.size() < 3 << 20) {
    std::string text = "é", escaped = text, doubled = text;
    for (size_t count = random() % (texts.size() == 99 ? 400000 : 100); count > 0; --count) {
      const bool quote = random() % 2 == 0;
      text += quote ? "\"" : "\n";
      escaped += quote ? "\\\"" : "\\n";
      doubled += quote ? "\"\"" : "\r\n";
    }
    json += (texts.empty() ? "{\"text\":\"" : ",{\"text\":\"") + escaped + "\"}";
    csv += '"' + doubled + "\",1\r\n";
    texts.push_back(text);
  }
  EXPECT_TRUE(DocumentsIn("a.json.zst", Zstd(json + "]")) == texts);
  EXPECT_TRUE(DocumentsIn("a.csv", csv) == texts);
}

TEST_F(Formats, BadRecordsAreSkippedUpToALimit) {
  folder_.Write("a.jsonl", "{\"text\": \"a\"}\n{\"text\": \"caf\xe9\"}\n{\"text\n{}\n{\"text\": \"b\"}\n");
  folder_.Write("b.csv", std::string("text,n\n\"open,1\nc,2\n") + '\0' + ",3\n");
  std::string tfrecord = Sample("text.tfrecord");
  tfrecord[tfrecord.find("weft")] = 'W';
  folder_.Write("c.tfrecord", tfrecord);
  std::vector<std::string> documents;
  EXPECT_THAT(LogOf([&] { documents = Documents({""}, {.max_bad_records = 6}); }),
              AllOf(HasSubstr("a.jsonl:2: invalid UTF-8"), HasSubstr("a.jsonl:3: invalid JSON"),
                    HasSubstr("a.jsonl:4: there is no column"), HasSubstr("b.csv:2:"), HasSubstr("b.csv:4:"),
                    HasSubstr("c.tfrecord, record 2: its checksum"), HasSubstr("left out 6 bad records")));
  documents.resize(5);
  EXPECT_THAT(documents, ElementsAre("a", "b", "c", "warp", "café 🧵"));
  EXPECT_THAT(ErrorOf([&] { Documents({""}, {.max_bad_records = 5}); }),
              AllOf(HasSubstr("c.tfrecord, record 2"), HasSubstr("max_bad_records=5")));
  EXPECT_THAT(ErrorOf([&] { Documents({""}); }), AllOf(HasSubstr("a.jsonl:2"), HasSubstr("max_bad_records=N")));
}

TEST_F(Formats, InvalidUtf8InATableSpoilsOnlyItsRecord) {
  std::string table = Sample("stream.arrow");
  table[table.find("weft", table.find("weft") + 1)] = '\xff';  // The first is in a dictionary.
  EXPECT_THAT(FaultIn("a.arrow", table), HasSubstr("a.arrow, record 2: the column \"text\" holds bytes that are not"));
  EXPECT_EQ(Documents({"a.arrow"}, {.max_bad_records = 1}).size(), 35);
}

TEST_F(Formats, AFaultOfTheCallerIsNoBadRecord) {
  for (const char* name : {"a.jsonl.gz", "zstd.parquet", "zstd.array_record"}) {
    const Corpus corpus({.patterns = {Fixture("formats") / name}, .column = "ids", .max_bad_records = 10000});
    EXPECT_THAT(ErrorOf([&] { corpus.Read("", RequireText); }), HasSubstr("2: the column holds token ids"));
  }
}

// Each has checksums, so damage is an error that names the file, or else it missed the text.
TEST_F(Formats, DamageIsNeverReadAsText) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (const char* name : {"a.jsonl.gz", "text.tfrecord", "text.tfrecord.gz", "zstd.parquet", "plain.array_record",
                           "brotli.array_record"}) {
    const std::string whole = Sample(name);
    const std::vector<std::string> expected = DocumentsIn(name, whole);
    int refused = 0;
    for (int trial = 0; trial < 80; ++trial) {
      std::string bytes = whole;
      bytes[random() % std::min<size_t>(bytes.size(), 2000)] ^= static_cast<char>(1 << random() % 8);
      const std::string fault = ErrorOf([&] { EXPECT_TRUE(DocumentsIn(name, bytes) == expected) << name << trial; });
      if (fault == "(no error)") continue;
      EXPECT_THAT(fault, HasSubstr(name));
      ++refused;
    }
    EXPECT_GT(refused, 2) << name;
  }
}

TEST_F(Formats, AFileThatIsCutShortIsAnError) {
  for (const char* name : {"a.jsonl.gz", "a.jsonl.zst", "array.json", "text.tfrecord", "text.tfrecord.gz",
                           "zstd.parquet", "file.arrow", "stream.arrow", "plain.array_record"}) {
    const std::string whole = Sample(name);
    for (const size_t size : {size_t{5}, whole.size() / 3, whole.size() * 2 / 3, whole.size() - 8, whole.size() - 1}) {
      EXPECT_THAT(FaultIn(name, whole.substr(0, size)), HasSubstr(name)) << size;
    }
  }
  EXPECT_THAT(FaultIn("a.arrow", Sample("stream.arrow") + Sample("stream.arrow")), HasSubstr("more follows"));
}

TEST_F(Formats, ABombMeetsALimit) {
  const uint64_t length = uint64_t{1} << 60;
  std::string forged(reinterpret_cast<const char*>(&length), sizeof(length));
  const uint32_t checksum = std::rotr(crc32c::Crc32c(forged), 15) + 0xa282ead8;
  forged.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  EXPECT_THAT(FaultIn("a.tfrecord", forged), HasSubstr("record 1: it is longer than the limit"));
  std::string stream = Sample("stream.arrow");
  stream.at(1932) = 0x40;  // Adds 256 GiB to the length of a message's body.
  EXPECT_THAT(FaultIn("a.arrow", stream), HasSubstr("bytes for message body, got"));
  std::string bomb;
  for (const std::string frame = Zstd(std::string(1 << 22, ' ')); bomb.size() < 1 << 20;) bomb += frame;
  EXPECT_THAT(FaultIn("a.txt.zst", bomb), HasSubstr("limit of 64"));
  EXPECT_THAT(FaultIn("a.json.zst", Zstd("[{") + bomb), HasSubstr("limit of 64"));
  EXPECT_THAT(FaultIn("a.csv.zst", Zstd("text\n\"") + bomb), HasSubstr("a.csv.zst:2: the record is longer"));
}

}  // namespace
}  // namespace weft
