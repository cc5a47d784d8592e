#pragma once

#include <functional>

#include "weft/chat/chat_template.h"
#include "weft/pretrained/pretrained.h"

namespace weft {

// The prompt for a user's one message, after the config's system_prompt.
std::string AsChat(const Config& config, const ChatTemplate& chat, const std::string& text);

// Continues the config's prompt or its file of prompts, and returns the new texts. Meanwhile `emit` gets the prompt and
// each piece of new text; or, for a file or with return_log_prob, a line of JSON for each prompt in turn.
Strings Generate(Config config, const Pretrained& model, const std::function<void(std::string_view)>& emit);

}  // namespace weft
