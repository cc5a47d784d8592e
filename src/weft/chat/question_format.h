#pragma once

#include <optional>

#include "weft/config/config.h"
#include "weft/jinja/value.h"

namespace weft {

// What formatting_func_path names: it makes a conversation of a record's question and answer.
class QuestionFormat {
 public:
  explicit QuestionFormat(const Config& config);

  // From one JSON object to another, which has messages.
  std::string Apply(std::string_view record) const;

  // All that those follow from, besides the record.
  std::string Recipe() const;

 private:
  std::string Prompt(const std::string& question) const;
  std::string Completion(const std::string& answer) const;

  std::string path_;
  std::optional<std::string> prompt_, completion_, separator_;
};

}  // namespace weft
