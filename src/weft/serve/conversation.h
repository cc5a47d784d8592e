#pragma once

#include "weft/chat/chat_template.h"
#include "weft/serve/fields.h"

namespace weft {

struct ChatFields {
  Conversation conversation;
  Strings tools;  // The names of those that the answer may call.
};

// Takes a chat request's messages, tools and template variables, and puts them in the form that templates expect.
ChatFields TakeConversation(Fields& request);

}  // namespace weft
