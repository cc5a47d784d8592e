#pragma once

#include "support/files.h"
#include "weft/data/corpus.h"

namespace weft {

// Ids are written out, each with a space after it.
inline void AppendPassage(const Passage& passage, std::string& document) {
  document += passage.text;
  for (const int32_t id : passage.ids) document += std::to_string(id) + " ";
}

inline std::vector<std::string> DocumentsOf(const CorpusOptions& options) {
  std::vector<std::string> documents(1);
  Corpus(options).Read("Reading", [&](const Passage& passage) {
    AppendPassage(passage, documents.back());
    if (passage.ends_document) documents.emplace_back();
  });
  documents.pop_back();
  return documents;
}

std::string LogOf(const auto& action) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(ErrorOf(action), "(no error)");
  return testing::internal::GetCapturedStderr();
}

class CorpusTest : public testing::Test {
 protected:
  std::vector<std::string> Documents(const std::vector<std::string>& patterns, CorpusOptions options = {}) const {
    for (const std::string& pattern : patterns) options.patterns.push_back(folder_ / pattern);
    return DocumentsOf(options);
  }

  std::vector<std::string> DocumentsIn(const std::string& name, std::string_view bytes,
                                       const CorpusOptions& options = {}) const {
    folder_.Write(name, bytes);
    return Documents({name}, options);
  }

  std::string FaultIn(const std::string& name, std::string_view bytes, const CorpusOptions& options = {}) const {
    return ErrorOf([&] { DocumentsIn(name, bytes, options); });
  }

  TempFolder folder_;
};

}  // namespace weft
