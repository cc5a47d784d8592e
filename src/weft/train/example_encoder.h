#pragma once

#include <atomic>

#include "weft/chat/answers.h"
#include "weft/chat/example.h"
#include "weft/chat/tool_calls.h"
#include "weft/data/documents.h"
#include "weft/train/example_media.h"

namespace weft {

ExampleOptions ExampleOptionsOf(const Config& config, DataUse use);

// Turns records into marked ids. Threads may call it at once.
class ExampleEncoder {
 public:
  // Both must outlive it. `marks` go around text; a chat template writes its own.
  ExampleEncoder(const Config& config, DataUse use, const Tokenizer& tokenizer, Marks marks);

  // Empty if no token of the record would carry loss. Throws an Error if it is malformed.
  EncodedRecord Encode(std::string_view record, const Path& file) const;

  bool attaches() const { return marker_.has_value(); }

  // All that the ids follow from, besides the records, the tokenizer and the marks.
  std::string Recipe() const;

  // Says how data that starts with this record is taken. It fails if that needs a chat template and there is none.
  std::string Describe(const Example& first) const;

  const std::optional<ChatTemplate>& chat() const { return chat_; }

 private:
  MarkedTokens EncodeText(const Example& example, const std::string& answer, const ExampleMedia& media) const;
  MarkedTokens EncodeMessages(const Example& example, const jinja::List& answer, const ExampleMedia& media) const;
  void WarnOfLostMessages(const jinja::List& messages, std::string_view text) const;
  const ChatTemplate& RequireChat() const;

  const Config& config_;
  const Tokenizer& tokenizer_;
  ExampleOptions options_;
  Marks marks_;
  bool answers_only_;
  std::optional<ChatTemplate> chat_;
  CallForm call_form_;
  std::string media_recipe_;
  std::optional<MediaMarker> marker_;
  mutable std::atomic_flag warned_of_messages_, warned_of_calls_;
};

}  // namespace weft
