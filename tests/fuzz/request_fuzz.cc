#include <nlohmann/json.hpp>

#include "fuzz/fuzz.h"
#include "support/scripted_engine.h"
#include "weft/serve/answer.h"

namespace weft {
namespace {

// The input is also what the model says, which reaches the reader of tool calls.
void Serve(Order order, const Tokenizer& tokenizer, std::string_view input) {
  ScriptedEngine engine(tokenizer);
  engine.Say(tokenizer.Encode(input.substr(input.rfind('\n') + 1)));
  for (const EngineRequest& request : order.completions) {
    Check(!request.prompt.empty() && std::ssize(request.prompt) + request.max_tokens <= engine.max_length() + 1,
          "a request fits the context");
    engine.Add(request);
  }
  Answer answer(std::move(order), tokenizer);
  while (!engine.idle()) {
    for (EngineOutput& output : engine.Step()) answer.Add(std::move(output));
  }
  Check(nlohmann::json::accept(answer.Body()), "an answer is JSON");
}

}  // namespace

// A line of JSON, and a line for the model to say.
std::vector<std::string> Seeds() {
  return {R"({"model": "m", "prompt": ["a", [3, 4]], "echo": true, "logprobs": 2, "n": 2, "stop": ["x"], "seed": -1})"
          "\nCafé",
          R"({"prompt": "a", "max_tokens": 0, "logit_bias": {"5": -100}, "stream_options": {"include_usage": true}})"
          "\n",
          R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}, {"role": "assistant",)"
          R"( "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]}],)"
          R"( "tools": [{"type": "function", "function": {"name": "f"}}], "logprobs": true, "top_logprobs": 1})"
          "\n"
          R"(<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>)"};
}

void Fuzz(std::string_view input) {
  static const ScriptedEngine engine(
      Tokenizer::Parse(ReadFixture("eval/tiny/tokenizer.json"), ReadFixture("eval/tiny/tokenizer_config.json")));
  static const OrderReader reader(
      LoadConfig(
          "serve",
          Strings{"served_model_name=m", "max_queued_requests=4",
                  "chat_template={% if tools %}T{% endif %}{% for m in messages %}{{ m.content }}.{% endfor %}"}),
      engine);
  const std::string_view body = input.substr(0, input.rfind('\n'));
  std::optional<Order> order;
  try {
    order = body.find("messages") == body.npos ? reader.ReadCompletion(body) : reader.ReadChat(body);
  } catch (const ApiError& error) {
    Check(error.status / 100 == 4 && nlohmann::json::accept(ErrorBody(error)),
          "a refusal is a client's error, as JSON");
    return;
  } catch (const Error&) {
    Check(false, "a bad request never becomes a 500");
  }
  Serve(std::move(*order), engine.tokenizer(), input);
}

}  // namespace weft
