#include "weft/data/encode_corpus.h"

#include "support/files.h"

namespace weft {
namespace {

TEST(EncodeCorpus, ALeadingSpaceGoesBeforeEachDocumentAndNotAtACut) {
  const Tokenizer tokenizer = Tokenizer::Load(Fixture("tokenizer/prefix.model"));
  std::string text;
  while (text.size() < 600000) text += "the warp, the weft\n";
  const TempFolder folder;
  folder.Write("a.txt", text);
  folder.Write("b.txt", text);
  std::vector<std::vector<int32_t>> documents(1);
  int parts = 0;
  EncodeCorpus(Corpus({.patterns = {folder.path().string()}}), &tokenizer, 0, [&](const Encoded& part) {
    documents.back().insert(documents.back().end(), part.ids.begin(), part.ids.end());
    if (part.ends_document) documents.emplace_back();
    ++parts;
  });
  ASSERT_EQ(documents.size(), 3);
  EXPECT_GT(parts, 4);
  EXPECT_TRUE(documents[0] == tokenizer.Encode(text));
  EXPECT_TRUE(documents[1] == documents[0]);
}

}  // namespace
}  // namespace weft
