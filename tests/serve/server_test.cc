#include <future>
#include <list>

#include "serve/served.h"
#include "support/scripted_engine.h"
#include "weft/serve/tool_calls.h"

namespace weft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Mode = ScriptedEngine::Mode;

constexpr const char* kHello = R"({"prompt": "Hello"})";
constexpr const char* kHelloStream = R"({"prompt": "Hello", "stream": true})";
constexpr const char* kTemplate =
    "chat_template={% if tools %}{{ tools | tojson }}{% endif %}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls %}{{ c.function.arguments.x }}{% endfor %}{% endfor %}{{ mood }}>";

// OpenAI's error object, with this status and a message that has `part`.
void ExpectError(const Response& response, int status, const std::string& part, const json& param = nullptr) {
  ASSERT_EQ(response.status, status) << response.body;
  EXPECT_THAT(response.head, HasSubstr("Content-Type: application/json"));
  const json error = response.Json().at("error");
  EXPECT_THAT(error.at("message").get<std::string>(), HasSubstr(part));
  EXPECT_EQ(error.at("param"), param);
  EXPECT_TRUE(error.at("type").is_string() && error.contains("code"));
}

class Server : public testing::Test {
 protected:
  Server() { engine_.Say("café au lait"); }

  Served& Start(const Strings& keys = {}) { return served_.emplace(ServeConfig(keys), engine_); }
  std::string LastPrompt() const { return engine_.tokenizer().Decode(engine_.added().back().prompt); }

  ScriptedEngine engine_{Tokenizer::Load(Fixture("eval/tiny"))};
  std::optional<Served> served_;
};

TEST_F(Server, GivesTheEngineWhatARequestSays) {
  Start().Ok(kCompletions, json::parse(R"({"model": "tiny", "prompt": "Hi", "max_tokens": 3, "temperature": 0.5,
      "top_p": 0.25, "top_k": 7, "seed": 9, "n": 2, "best_of": 2, "presence_penalty": 1, "frequency_penalty": -1,
      "repetition_penalty": 1.5, "logit_bias": {"12": -100}, "stop": ["a", ""], "stop_token_ids": [4],
      "ignore_eos": true, "user": "me", "suffix": null, "echo": false})"));
  const std::vector<EngineRequest> added = engine_.added();
  ASSERT_EQ(added.size(), 2);
  const SamplingOptions& s = added[0].sampling;
  EXPECT_EQ(LastPrompt(), "<s>Hi");
  EXPECT_EQ(std::tuple(s.temperature, s.nucleus_p, s.top_k, s.seed, s.tempered_nucleus),
            std::tuple(.5, .25, 7, 9, true));
  EXPECT_EQ(std::tuple(s.presence_penalty, s.frequency_penalty, s.repetition_penalty), std::tuple(1, -1, 1.5));
  EXPECT_THAT(s.logit_bias, ElementsAre(std::pair(12, -100.f)));
  EXPECT_THAT(added[0].stop_strings, ElementsAre("a"));
  EXPECT_THAT(added[0].stop_ids, ElementsAre(4));
  EXPECT_TRUE(added[0].ignore_eos && added[0].max_tokens == 3);
  EXPECT_NE(added[1].sampling.seed, 9);
}

TEST_F(Server, HasOpenAisDefaultsUnlessTheConfigSetsOthers) {
  Start().Post(kCompletions, kHello);
  served_->Post(kCompletions, kHello);
  Start({"decode_sampling_strategy=greedy", "max_new_tokens=5"}).Post(kCompletions, kHello);
  const std::vector<EngineRequest> added = engine_.added();
  ASSERT_EQ(added.size(), 3);
  EXPECT_EQ(std::pair(added[0].sampling.temperature, added[0].max_tokens), std::pair(1., int64_t{16}));
  EXPECT_NE(added[0].sampling.seed, added[1].sampling.seed);
  EXPECT_EQ(std::pair(added[2].sampling.temperature, added[2].max_tokens), std::pair(0., int64_t{5}));
}

TEST_F(Server, OrdersChoicesByPromptAndCountsEachPromptOnce) {
  engine_.Say("!");
  const json body = Start().Ok(kCompletions, json::parse(R"({"prompt": ["a", [67, 68, 69]], "n": 2, "echo": true})"));
  Strings texts;
  for (const json& choice : body["choices"]) {
    EXPECT_EQ(choice["index"], texts.size());
    EXPECT_EQ(choice["finish_reason"], "stop");
    texts.push_back(choice["text"]);
  }
  EXPECT_THAT(texts, ElementsAre("a!", "a!", "bcd!", "bcd!"));
  EXPECT_EQ(body["usage"], json::parse(R"({"prompt_tokens": 5, "completion_tokens": 8, "total_tokens": 13,
                                           "prompt_tokens_details": {"cached_tokens": 0}})"));
}

TEST_F(Server, SpellsPartsOfCharactersAndCountsOffsetsInCharacters) {
  const std::vector<int32_t> snowman = engine_.tokenizer().Encode("☃");
  engine_.Say({snowman[0], 66, snowman[0]});  // Twice the start of a character that never ends.
  const json choice =
      Start().Ok(kCompletions, {{"prompt", "☃z"}, {"echo", true}, {"logprobs", 1}, {"max_tokens", 3}})["choices"][0];
  EXPECT_EQ(choice["text"], "☃z�a�");
  EXPECT_EQ(choice["logprobs"]["tokens"],
            json({"<s>", "bytes:\\xe2", "bytes:\\x98", "bytes:\\x83", "z", "bytes:\\xe2", "a", "bytes:\\xe2"}));
  EXPECT_EQ(choice["logprobs"]["text_offset"], json({0, 0, 0, 0, 1, 2, 2, 4}));
  EXPECT_EQ(choice["logprobs"]["token_logprobs"], json({nullptr, -.5, -.5, -.5, -.5, -.5, -.5, -.5}));
  EXPECT_EQ(choice["logprobs"]["top_logprobs"][4], json({{"</s>", -.25}, {"z", -.5}}));
}

TEST_F(Server, StreamsAChatWithItsUsageLast) {
  const Response response = Start({kTemplate}).Post(kChat, R"({"messages": [{"role": "user", "content": "Hi"}],
      "stream": true, "stream_options": {"include_usage": true}, "logprobs": true, "top_logprobs": 2})");
  EXPECT_THAT(response.head, HasSubstr("text/event-stream"));
  const Strings events = response.Events();
  std::string content, bytes;
  for (size_t i = 0; i + 2 < events.size(); ++i) {
    const json chunk = json::parse(events[i]);
    const json& choice = chunk["choices"][0];
    EXPECT_EQ(chunk["object"], "chat.completion.chunk");
    EXPECT_EQ(choice["delta"].contains("role"), i == 0);
    EXPECT_EQ(choice["finish_reason"], i + 3 == events.size() ? json("stop") : json());
    content += choice["delta"]["content"];
    for (const json& token : choice["logprobs"]["content"]) {
      EXPECT_EQ(token["top_logprobs"].size(), 2);
      for (const int byte : token["bytes"]) bytes += static_cast<char>(byte);
    }
  }
  EXPECT_EQ(content, "café au lait");
  EXPECT_EQ(bytes, content);
  const json last = json::parse(events.at(events.size() - 2));
  EXPECT_EQ(last["choices"], json::array());
  EXPECT_EQ(last["usage"]["completion_tokens"], events.size() - 2);
  EXPECT_EQ(events.back(), "[DONE]");
}

TEST_F(Server, RendersMessagesAndToolsAndReadsTheCalls) {
  engine_.Say(R"(Wait. <tool_call>{"name": "f", "arguments": {"x": 2}}</tool_call>)");
  const std::string request = R"({"chat_template_kwargs": {"mood": "!"},
      "tools": [{"type": "function", "function": {"name": "f", "b": 1, "a": 2}}],
      "messages": [{"role": "developer", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
                   {"role": "assistant", "content": null, "refusal": null, "tool_calls": [
                      {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{\"x\": 7}"}}]},
                   {"role": "tool", "tool_call_id": "1", "content": "c"}])";
  const json choice = Start({kTemplate}).Post(kChat, request + "}").Json().at("choices")[0];
  EXPECT_EQ(LastPrompt(), R"([{"type": "function", "function": {"name": "f", "b": 1, "a": 2}}][system]a)"
                          "\nb[assistant]7[tool]c!>");
  EXPECT_EQ(choice["finish_reason"], "tool_calls");
  EXPECT_EQ(choice["message"]["content"], "Wait.");
  EXPECT_EQ(choice["message"]["tool_calls"][0]["function"], json({{"name", "f"}, {"arguments", R"({"x":2})"}}));

  const json plain = served_->Post(kChat, request + R"(, "tool_choice": "none"})").Json().at("choices")[0];
  EXPECT_THAT(LastPrompt(), testing::StartsWith("[system]"));
  EXPECT_EQ(plain["finish_reason"], "stop");
  ExpectError(Start({"chat_template={{ messages[0].content }}"}).Post(kChat, request + "}"), 400, "ignored", "tools");
}

TEST(ToolCalls, AreTheSameHoweverTheTextIsCut) {
  const std::string call = R"({"name": "f", "arguments": {"a": "}"}})", read = R"(|f{"a":"}"})";
  const std::string tagged = "<tool_call>\n" + call + "\n</tool_call>";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"So:\n" + tagged + "\n" + tagged + "\n", "So:" + read + read},
      {"[TOOL_CALLS][" + call + ", " + call + "]", read + read},
      {R"( {"name": "f", "parameters": {"a": "}"}})", read},
      {"<|python_tag|>" + call, read},
      // All of these stay content.
      {"Say " + call, ""},
      {tagged + " and more", ""},
      {"<tool_call>" + call, ""},
      {R"({"name": "g", "arguments": {}})", ""},
      {R"([TOOL_CALLS][{"name": "f", "arguments": 1}])", ""},
      {"é < [T <tool_ \n", ""}};
  for (const auto& [text, expected] : cases) {
    for (const size_t step : {1, 2, 5, 1000}) {
      ToolCallReader reader({"f"});
      std::string seen;
      for (size_t at = 0; at < text.size(); at += step) seen += reader.Push(text.substr(at, step));
      const auto [content, calls] = reader.Finish();
      seen += content;
      for (const ToolCall& found : calls) seen += "|" + found.name + found.arguments;
      EXPECT_EQ(seen, expected.empty() ? text : expected) << step;
    }
  }
}

TEST_F(Server, NamesTheParameterThatItCannotHonour) {
  Start({kTemplate, "max_prompt_tokens=100"});
  const auto refuses = [&](const char* path, const char* change, const std::string& param, const char* part = "") {
    json body = json::parse(path == kChat ? R"({"messages": [{"role": "user", "content": "a"}]})" : kHello);
    body.update(json::parse(change));
    SCOPED_TRACE(change);
    ExpectError(served_->Post(path, body.dump()), 400, *part == 0 ? param : part, param);
  };
  for (const char* change : {R"({"prompt": null})",
                             R"({"prompt": []})",
                             R"({"prompt": 1})",
                             R"({"prompt": [320]})",
                             R"({"prompt": [-1]})",
                             R"({"prompt": [1.5]})",
                             R"({"temperature": -1})",
                             R"({"temperature": "1"})",
                             R"({"top_p": 2})",
                             R"({"n": 0})",
                             R"({"n": 257})",
                             R"({"best_of": 2})",
                             R"({"suffix": "a"})",
                             R"({"logprobs": 21})",
                             R"({"logprobs": true})",
                             R"({"max_tokens": -1})",
                             R"({"max_tokens": 200})",
                             R"({"seed": 18446744073709551615})",
                             R"({"stream": 1})",
                             R"({"stop": 1})",
                             R"({"logit_bias": {"1a": 1}})",
                             R"({"logit_bias": {"320": 1}})",
                             R"({"messages": []})"}) {
    refuses(kCompletions, change, json::parse(change).begin().key());
  }
  for (const char* change :
       {R"({"messages": []})", R"({"response_format": {"type": "json_object"}})", R"({"tool_choice": "required"})",
        R"({"top_logprobs": 1})", R"({"store": true})", R"({"reasoning_effort": "low"})", R"({"echo": true})",
        R"({"max_tokens": 1, "z": null, "max_completion_tokens": 2})"}) {
    refuses(kChat, change, nlohmann::ordered_json::parse(change).begin().key());
  }
  refuses(kCompletions, R"({"temprature": 1})", "temprature", "did you mean temperature?");
  refuses(kCompletions, R"({"stream_options": {"x": 1}})", "stream_options.x");
  refuses(kCompletions, json({{"prompt", std::vector(101, 5)}}).dump().c_str(), "prompt", "101 tokens");
  refuses(kChat, R"({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]})",
          "messages[0].content[0].type");
  refuses(kChat, R"({"messages": [{"role": "robot", "content": ""}]})", "messages[0].role");
  refuses(kChat, R"({"tools": [{"type": "function", "function": {"name": "f", "strict": true}}]})",
          "tools[0].function.strict");
  EXPECT_TRUE(engine_.added().empty());
  served_->Ok(kChat, json::parse(R"({"messages": [{"role": "user", "content": "a"}], "store": false, "audio": null,
      "response_format": {"type": "text"}, "tools": [], "tool_choice": "auto", "top_logprobs": 0, "min_p": 0.0})"));
  ExpectError(Start().Post(kChat, "{}"), 400, "chat_template", "messages");
}

TEST_F(Server, AnswersEveryBadRequestWithAnErrorObject) {
  Served& served = Start({"max_request_bytes=20000"});
  json wide;
  for (int i = 0; i < 1025; ++i) wide[std::to_string(i)] = 0;
  for (const char* body : {"", "{", "[]", "{\"prompt\": \"\xff\"}", R"({"prompt": "\ud800"})", R"({"n": 1e999})"}) {
    ExpectError(served.Post(kCompletions, body), 400, "cannot be read");
  }
  ExpectError(served.Post(kCompletions, std::string(10000, '[')), 400, "nested too deeply");
  ExpectError(served.Post(kCompletions, wide.dump()), 400, "1024 keys");
  ExpectError(served.Post(kCompletions, R"({"prompt": "a", "model": "other"})"), 404, "has tiny", "model");
  ExpectError(served.Get("/v1/models/other"), 404, "has tiny", "model");
  ExpectError(served.Get("/a%22%0ab"), 404, "no such path");
  ExpectError(served.Get(kCompletions), 405, "POST");
  ExpectError(served.Post("/health", "{}"), 405, "GET");
  ExpectError(served.Post(kCompletions, std::string(8 << 20, ' ')), 413, "20000 bytes");
  const std::string chunked = "POST /v1/completions HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  ExpectError(Connection(served.port()).Send(chunked + "8000\r\n" + std::string(0x8000, ' ') + "\r\n0\r\n\r\n").Read(),
              413, "20000 bytes");
  ExpectError(Connection(served.port()).Send("hello\r\n\r\n").Read(), 400, "not valid HTTP");
  served.Await(R"(weft_requests_total{route="other",status="404"} 1)");

  const char* curls = "Content-Type: application/x-www-form-urlencoded\r\nRange: bytes=0-1\r\n";
  EXPECT_EQ(served.Post(kCompletions, kHello + std::string(10000, ' '), curls).Json().at("model"), "tiny");
  EXPECT_EQ(served.Get("/v1/models").Json().at("data")[0], served.Get("/v1/models/tiny").Json());
}

TEST_F(Server, WantsItsKeyForAllButHealthAndMetrics) {
  Served& served = Start({"api_key=sesame"});
  for (const char* header : {"", "Authorization: Bearer sesam\r\n", "Authorization: Bearer sesame2\r\n",
                             "Authorization: sesame\r\n", "Authorization: Bearer\r\n"}) {
    ExpectError(served.Post(kCompletions, kHello, header), 401, "API key");
    ExpectError(served.Get("/v1/models", header), 401, "API key");
  }
  EXPECT_EQ(served.Post(kCompletions, kHello, "Authorization: bearer sesame\r\n").status, 200);
  EXPECT_EQ(served.Get("/health").status, 200);
  EXPECT_EQ(served.Get("/metrics").status, 200);
  EXPECT_THAT(ToYaml(ServeConfig({"api_key=sesame"})), Not(HasSubstr("sesame")));
  EXPECT_EQ(ServeConfig({"api_key=sesame"}).Values(), ServeConfig({}).Values());
  EXPECT_THAT(ErrorOf([] { ApiKeyOf(ServeConfig({"api_key="})); }), HasSubstr("not empty"));
}

TEST_F(Server, SaysWhenItsQueueIsFullAndFreesThePlacesOfThoseWhoLeave) {
  Served& served = Start({"max_queued_requests=40"});
  engine_.mode = Mode::kStuck;
  std::list<Connection> clients;
  for (int i = 0; i < 40; ++i)
    clients.emplace_back(served.port()).Ask("POST", kCompletions, i % 2 == 0 ? kHello : kHelloStream);
  served.Await("weft_completions_running 40");
  const Response refused = served.Post(kCompletions, kHello);
  ExpectError(refused, 429, "full");
  EXPECT_THAT(refused.head, HasSubstr("Retry-After: 1\r\n"));
  EXPECT_EQ(served.Get("/health").status, 200);

  while (clients.size() > 1) clients.pop_back();
  served.Await("weft_completions_running 1");
  served.Await(R"(weft_requests_total{route="/v1/completions",status="499"} 39)");
  engine_.mode = Mode::kRunning;
  EXPECT_EQ(clients.front().Read().Json()["choices"][0]["text"], "café au lait");
  served.Await("weft_completions_queued 0");
}

TEST_F(Server, TimesOutAClientThatNeverPausesAndNeverEnds) {
  Served& served = Start({"client_timeout_seconds=0.5"});
  const auto trickle = [&](const char* start) {
    Connection client(served.port());
    client.Send(start);
    while (!client.Send("a").HasNews()) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return client.Read();
  };
  auto header = std::async(trickle, "GET /health HTTP/1.1\r\nA: ");
  auto body = std::async(trickle, "POST /v1/completions HTTP/1.1\r\nContent-Length: 100000\r\n\r\n");
  EXPECT_EQ(Connection(served.port()).Read().status, 0);
  ExpectError(header.get(), 408, "500 ms");
  ExpectError(body.get(), 408, "500 ms");
}

TEST_F(Server, DropsAReaderThatStallsWithoutStallingTheEngine) {
  engine_.Say(std::vector<int32_t>(1000, 70));
  Served& served = Start({"client_timeout_seconds=0.5"});
  Connection stalled(served.port(), 1024);
  // More than the sockets' buffers hold, even if a slow writer joins many tokens into one event.
  stalled.Ask("POST", kCompletions, R"({"prompt": "a", "stream": true, "max_tokens": 199, "n": 250, "logprobs": 20})");
  served.Await(R"(weft_requests_total{route="/v1/completions",status="499"} 1)");
  served.Await("weft_completions_queued 0");
  EXPECT_EQ(served.Post(kCompletions, kHello).status, 200);
}

TEST_F(Server, LetsRequestsEndWhenItStops) {
  Served& served = Start({"drain_timeout_seconds=600", "client_timeout_seconds=600"});
  engine_.mode = Mode::kStuck;
  Connection whole(served.port()), stream(served.port()), idle(served.port());
  whole.Ask("POST", kCompletions, kHello);
  stream.Ask("POST", kCompletions, kHelloStream);
  served.Await("weft_completions_running 2");
  auto stopped = std::async([&] { served.Stop(); });
  while (served.Get("/health").status == 200) std::this_thread::yield();
  ExpectError(served.Post(kCompletions, kHello), 503, "shutting down");
  engine_.mode = Mode::kRunning;
  EXPECT_EQ(whole.Read().status, 200);
  EXPECT_EQ(stream.Read().Events().back(), "[DONE]");
  stopped.get();
  EXPECT_EQ(idle.Read().status, 0);
}

TEST_F(Server, CancelsWhatOutlastsTheDrain) {
  Served& served = Start({"drain_timeout_seconds=0"});
  engine_.mode = Mode::kStuck;
  Connection client(served.port());
  client.Ask("POST", kCompletions, kHello);
  served.Await("weft_completions_running 1");
  served.Stop();
  ExpectError(client.Read(), 503, "shutting down");
}

TEST_F(Server, ReportsTheEnginesFailures) {
  Served& served = Start();
  engine_.mode = Mode::kFailingRequests;
  ExpectError(served.Post(kCompletions, kHello), 500, "a NaN");
  EXPECT_THAT(served.Post(kCompletions, kHelloStream).Events(),
              ElementsAre(HasSubstr(R"({"error":{"message":"a NaN")")));
  EXPECT_EQ(served.Get("/health").status, 200);
  engine_.mode = Mode::kBroken;
  ExpectError(served.Post(kCompletions, kHello), 500, "the device is gone");
  ExpectError(served.Get("/health"), 500, "the device is gone");
  served.Stop();
  while (!served.failed) std::this_thread::yield();
}

TEST_F(Server, DoesNotShareAPort) {
  Config config = ServeConfig({});
  config.port = Start().port();
  EXPECT_THAT(ErrorOf([&] { const HttpServer second(config); }),
              HasSubstr("Address already in use. Give another with port="));
}

}  // namespace
}  // namespace weft
