#pragma once

#include <mutex>
#include <optional>

#include "weft/chat/chat_template.h"
#include "weft/inference/engine.h"

namespace weft {

class Fields;
struct SentFile;

// What a request asks for: its completions, and the form of the answer.
struct Order {
  struct Prompt {
    std::string text;
    std::vector<int32_t> ids;
    bool added_start = false;  // The first id stands for none of the text.
  };

  std::string model;
  std::vector<Prompt> prompts;
  std::vector<EngineRequest> completions;  // As many for each prompt, in the order of the answer's choices.
  Strings tools;                           // The names of those that the answer may call.
  bool chat = false;
  bool echo = false;
  bool parallel_calls = true;
  bool stream = false;
  bool stream_usage = false;

  const Prompt& PromptOf(size_t choice) const { return prompts[choice / (completions.size() / prompts.size())]; }
};

// Reads the bodies of requests, from any thread. What cannot be honoured is an ApiError.
class OrderReader {
 public:
  OrderReader(Config config, const Engine& engine);

  Order ReadCompletion(std::string_view body) const;
  Order ReadChat(std::string_view body) const;

  // The served model's name, and then those of the adapters.
  const Strings& models() const { return models_; }

  // The place of a name among them, or a 404. The first may go without its hf://.
  int64_t RequireModel(std::string_view name) const;

 private:
  void TakeTheRest(Fields& fields, const char* source, EngineRequest request, Order& order) const;
  std::vector<int32_t> Attach(const std::string& text, std::span<const SentFile> attachments,
                              EngineRequest& request) const;
  void RequireRoomFor(const char* source, int64_t length) const;
  int64_t TakeMostTokens(Fields& fields, bool chat) const;
  void FitContext(const char* source, int64_t asked, bool chat, EngineRequest& request) const;

  Config config_;
  const Engine& engine_;
  EngineRequest defaults_;
  Strings models_;
  std::optional<ChatTemplate> template_;
  std::string why_no_template_;
  mutable std::mutex decoding_;  // A small file can hold a large image, so one request's are decoded at a time.
};

}  // namespace weft
