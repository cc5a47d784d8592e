#pragma once

#include "weft/chat/question_format.h"
#include "weft/chat/record_media.h"

namespace weft {

// What a record of post-training data comes to, whichever of the usual forms it has.
struct Example {
  // All of them text, or all lists of messages. A whole conversation is an answer to an empty prompt.
  jinja::Value prompt;
  jinja::List answers;  // One, or the chosen and the rejected. None if the record is marked as a bad example.

  std::string tools, variables;  // As in a Conversation.

  // In place of all that, from data that is tokenized already.
  std::vector<int32_t> ids;
  std::vector<bool> scored;

  MediaLists media;  // In the order of their placeholders, if the text has those.

  std::string form;  // For the log, as in "instruction, input and output".

  bool is_conversation() const { return prompt.is(jinja::Value::kList); }
};

struct ExampleOptions {
  Strings columns;           // As the user names them. If empty, the usual names are looked for.
  bool pairs = false;        // Otherwise a pair gives only its chosen answer.
  bool always_chat = false;  // A prompt and answers that are text become messages.

  std::array<MediaColumns, 2> media;
  std::string default_prompt;  // Of a record that has media and only an answer.
  bool as_vision_sft = false;  // As MaxText's: that prompt, or two named columns, become messages.

  std::optional<QuestionFormat> format;  // If set, each record passes it first.
};

// From a JSON object. Throws an Error that says what the record lacks.
Example ReadExample(std::string_view record, const ExampleOptions& options);

// Whether the record is no example, but has text or ids to pre-train on.
bool IsDocument(std::string_view record, const ExampleOptions& options);

// Whether one of those columns of the record is filled. False if it is not JSON.
bool HasMediaIn(std::string_view record, const Strings& columns);

}  // namespace weft
