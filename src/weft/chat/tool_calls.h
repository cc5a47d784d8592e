#pragma once

#include "weft/chat/chat_template.h"

namespace weft {

// How a template wants a message that calls tools. Templates differ, and none says.
struct CallForm {
  bool known = false;  // It writes calls at all.
  bool arguments_as_text = false;
  bool null_content = false;  // In place of empty text.
};

// Found by trying each.
CallForm CallFormOf(const ChatTemplate& chat);

// For a template that knows no tools, a call becomes JSON in the content and its result the user's message. Otherwise
// the model would learn to answer with nothing.
jinja::Value InCallForm(const jinja::Value& message, const CallForm& form);

}  // namespace weft
