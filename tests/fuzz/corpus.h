#pragma once

#include "fuzz/fuzz.h"
#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/base/text.h"
#include "weft/data/corpus.h"

namespace weft {

// Reads the input as a data file of that name, whole and then one column after another, and on past bad records.
inline void FuzzCorpus(const Path& name, std::string_view input, const std::vector<std::string>& columns = {"text"}) {
  MuteLog();
  const Path file = AsFile(name, input);
  try {
    Corpus({.patterns = {file}, .max_bad_records = 20, .whole = true}).Read("", [](const Passage& passage) {
      Check(ScanUtf8(passage.text).valid == passage.text.size(), "a record is valid UTF-8");
    });
  } catch (const Error&) {  // NOLINT(*-empty-catch): a column alone may still be read.
  }
  for (const std::string& column : columns) {
    Corpus({.patterns = {file}, .column = column, .max_bad_records = 20}).Read("", [](const Passage& passage) {
      Check(ScanUtf8(passage.text).valid == passage.text.size(), "a document is valid UTF-8");
      Check(passage.text.empty() != passage.ids.empty(), "a passage has text or ids");
      for (const int32_t id : passage.ids) Check(id >= 0, "no id is negative");
    });
  }
}

}  // namespace weft
