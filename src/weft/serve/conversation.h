#pragma once

#include "weft/chat/chat_template.h"
#include "weft/media/medium.h"
#include "weft/serve/fields.h"

namespace weft {

// A file that came in a message, whose text has a placeholder for it.
struct SentFile {
  MediumKind kind;
  std::string name;  // Of its parameter.
  std::string bytes;
};

struct ChatFields {
  Conversation conversation;
  Strings tools;  // The names of those that the answer may call.
  std::vector<SentFile> attachments;
};

// Takes a chat request's messages, tools and template variables, and puts them in the form that templates expect.
ChatFields TakeConversation(const Config& config, Fields& request);

}  // namespace weft
