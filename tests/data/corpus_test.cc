#include "weft/data/corpus.h"

#include "data/corpus_test.h"
#include "support/s3.h"
#include "weft/data/train_tokenizer.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(CorpusTest, FindsEachFileOnceAndInOrder) {
  for (const char* name :
       {"b.txt", "a.md", "sub/deep/d.txt", "sub/c.txt", ".hidden.txt", ".git/e.txt", "out/[1].log"}) {
    folder_.Write(name, Path(name).stem().string());
  }
  create_directory_symlink(folder_.path(), folder_ / "sub/loop");
  EXPECT_THAT(Documents({""}, {.output_folder = folder_ / "out"}), ElementsAre("a", "b", "c", "d"));
  EXPECT_THAT(Documents({"*.txt"}), ElementsAre("b"));
  EXPECT_THAT(Documents({"**/*.txt"}), ElementsAre("b", "c", "d"));
  EXPECT_THAT(Documents({"s?b/deep/**"}), ElementsAre("d"));
  EXPECT_THAT(Documents({"b.txt", "[ab].*", "sub/../b.txt"}), ElementsAre("b", "a"));
  EXPECT_THAT(Documents({"out/[1].log", ".hidden.txt"}), ElementsAre("[1]", ".hidden"));
}

TEST_F(CorpusTest, AFolderSaysWhatItPassesOver) {
  folder_.Write("a.txt", "text");
  folder_.Write("b.gz", "\x1f\x8b");
  folder_.Write("c.json", "{\n  \"name\": 1\n}");
  testing::internal::CaptureStderr();
  EXPECT_THAT(Documents({""}), ElementsAre("text"));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), AllOf(HasSubstr("b.gz (compressed"), HasSubstr("c.json")));
}

TEST_F(CorpusTest, ADataSetsBookkeepingIsNoData) {
  for (const char* name : {"dataset_info.json", "state.json", "features.json", "cache-1f.arrow", "_SUCCESS"}) {
    folder_.Write(name, R"({"text": "no"})");
  }
  folder_.Write("a-train.jsonl", R"({"text": "a"})");
  EXPECT_THAT(Documents({"*"}), ElementsAre("a"));
  EXPECT_THAT(Documents({"state.json"}), ElementsAre("no"));
  folder_.Write("README.md", "A card");
  folder_.Write("test/b.jsonl", R"({"text": "b"})");
  EXPECT_THAT(LogOf([&] { EXPECT_THAT(Documents({""}), ElementsAre("a", "b")); }),
              AllOf(HasSubstr("README.md"), HasSubstr("several splits")));
  folder_.Write("c.parquet", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(ErrorOf([&] { Documents({""}); }), HasSubstr("git lfs pull"));
}

TEST_F(CorpusTest, ReadsFromAStore) {
  SKIP_WITHOUT_S3();
  const S3Server server;
  const std::vector<std::string> names{"a.csv",        "a.jsonl.zst",   "brotli.array_record", "file.arrow",
                                       "stream.arrow", "text.tfrecord", "zstd.parquet"};
  std::vector<std::string> local;
  for (const std::string& name : names) {
    CopyFile(local.emplace_back(Fixture("formats") / name), S3Server::Url("set/deep") / name);
  }
  const std::vector<std::string> expected = DocumentsOf({.patterns = local});
  for (const char* pattern : {"set", "set/", "s?t/*/*", "**/*.*", "set/**"}) {
    EXPECT_TRUE(DocumentsOf({.patterns = {S3Server::Url(pattern), S3Server::Url("set/deep/a.csv")}}) == expected)
        << pattern;
  }
  EXPECT_THAT(ErrorOf([] { DocumentsOf({.patterns = {S3Server::Url("set/*.csv")}}); }), HasSubstr("matches no files"));
}

TEST_F(CorpusTest, JsonLinesMayBeUntidy) {
  const std::string long_text(600000, 'x');
  folder_.Write("a.JSONL", "\ufeff{\"text\": \"one\\n\\u00e9\"}\r\n\r\n \n\ufeff{\"id\": NaN, \"text\": \"" +
                               long_text + "\"}\n{\"text\": \"\"}\n{\"text\": \"last\"}");
  EXPECT_TRUE(Documents({"a.JSONL"}) == std::vector<std::string>({"one\né", long_text, "last"}));
  folder_.Write("b.json", "{\"body\": \"caf\xe9\"}\n");
  EXPECT_THAT(Documents({"b.json"}, {.column = "body", .encoding = "latin1"}), ElementsAre("café"));
}

TEST_F(CorpusTest, FaultsNameThePlaceAndTheFix) {
  const std::string good = "{\"text\": \"a\"}\n\n";
  for (const char* bad :
       {R"({"text": "b)", R"({"text": "b")", R"({"text": "b",})", "7", R"("text": "b"})", R"({"text": "a "b" c"})",
        R"({"text": "b"}{"text": "c"})", R"({"text": "\ud83e"})", R"({"text": "b", "more": {"a": 1})"}) {
    EXPECT_THAT(FaultIn("a.jsonl", good + bad), HasSubstr("a.jsonl:3: invalid JSON")) << bad;
  }
  EXPECT_THAT(FaultIn("a.jsonl", good + R"({"id": 1, "body": "b"})"),
              AllOf(HasSubstr("a.jsonl:3:"), HasSubstr(R"("id", "body")"), HasSubstr("train_data_columns")));
  EXPECT_THAT(FaultIn("a.jsonl", good + R"({"text": null})"), HasSubstr("holds null, not a string"));
  EXPECT_THAT(FaultIn("a.jsonl", good + std::string((64 << 20) + 1, 'x')),
              HasSubstr("a.jsonl:3: the record is longer than the limit of 64"));
  EXPECT_THAT(FaultIn("a.jsonl.gz", "\x1f\x8b"), HasSubstr("gzip"));
  EXPECT_THAT(FaultIn("a.txt", "\ufeff \r\n"), HasSubstr("the corpus is empty"));
  EXPECT_THAT(ErrorOf([&] { Documents({"a.txt", "gone.txt"}); }), HasSubstr("gone.txt does not exist"));
  EXPECT_THAT(ErrorOf([&] { Documents({"a.txt", "*.md"}); }), HasSubstr("*.md matches no files"));
  MakeFolder(folder_ / "empty");
  EXPECT_THAT(ErrorOf([&] { Documents({"empty"}); }), HasSubstr("the corpus is empty"));
}

TEST_F(CorpusTest, ATokenizersSampleReachesTheEnd) {
  std::string text;
  for (const char* word : {" first", " middle", " last"}) {
    for (int i = 0; i < 30000; ++i) text += word;
  }
  const Tokenizer tokenizer = TrainTokenizer(Corpus({{folder_.Write("a.txt", text)}}), 300, /*sample_bytes=*/40000);
  EXPECT_EQ(tokenizer.Encode(" first middle last").size(), 3);
}

}  // namespace
}  // namespace weft
