#pragma once

#include <nlohmann/json_fwd.hpp>

#include "weft/serve/api_error.h"
#include "weft/serve/order.h"
#include "weft/serve/tool_calls.h"

namespace weft {

// Writes the engine's outputs for an order as OpenAI's objects. An output's `request` is the index of its choice.
class Answer {
 public:
  Answer(Order order, Tokenizer tokenizer);

  // For a whole answer: Add every output, then take the Body.
  void Add(EngineOutput output);
  std::string Body();

  // For a stream: the server-sent events of each output, and then the last ones.
  std::string Events(const EngineOutput& output);
  std::string LastEvents() const;

  const Order& order() const { return order_; }
  int64_t prompt_tokens() const;
  int64_t new_tokens() const { return new_tokens_; }

 private:
  using Json = nlohmann::ordered_json;

  struct Choice {
    EngineOutput whole;
    StreamDecoder decoder;  // With `offset`, it finds where each token starts in the text.
    int64_t offset = 0;
    ToolCallReader calls;
    int64_t cached_tokens = 0;
    bool started = false;
  };

  Json Next(const EngineOutput& output);
  Json NextText(const EngineOutput& output);
  Json NextMessage(const EngineOutput& output);
  Json TextLogProbs(const EngineOutput& output, bool with_prompt);
  Json Envelope(Json choices) const;
  Json Usage() const;

  Order order_;
  Tokenizer tokenizer_;
  std::string id_;
  int64_t created_;
  std::vector<Choice> choices_;
  int64_t new_tokens_ = 0;
};

std::string ErrorBody(const ApiError& error);
std::string ModelBody(const std::string& name, int64_t created, int64_t context);

// One server-sent event. JSON text has no line ends.
inline std::string Event(const std::string& json) { return "data: " + json + "\n\n"; }

}  // namespace weft
