#include "weft/chat/example.h"

#include "support/files.h"
#include "weft/base/random.h"
#include "weft/chat/answers.h"
#include "weft/chat/messages.h"
#include "weft/jinja/json.h"

namespace weft {
namespace {

using jinja::Value;
using testing::HasSubstr;

// Messages as "role:content", with the prompt and the answers parted by bars.
std::string Shown(std::string_view record, const ExampleOptions& options) {
  const auto show = [](const Value& part) {
    if (part.is(Value::kString)) return part.text();
    std::string text;
    for (const Value& message : part.items()) {
      text += fmt::format("<{}:{}>", RoleOf(message), FieldOf(message, "content").text());
    }
    return text;
  };
  const Example example = ReadExample(record, options);
  std::string text = show(example.prompt);
  for (const Value& answer : example.answers) text += "|" + show(answer);
  return text;
}

TEST(Example, TheUsualFormsAreRecognized) {
  const ExampleOptions sft, dpo{.pairs = true};
  for (const auto& [record, options, shown] : std::vector<std::tuple<std::string, ExampleOptions, std::string>>{
           {R"({"prompt": "x", "messages": [{"Role": "User", "content": [{"type": "text", "text": "q"}]}]})", sft,
            "|<user:q>"},
           {R"({"system": "s", "conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "a"}]})",
            sft, "<system:s>|<user:q><assistant:a>"},
           {R"({"Instruction": "do", "input": "it", "output": "a", "history": [["p", "r"]], "text": "t"})", sft,
            "<user:p><assistant:r><user:do\n\nit>|<assistant:a>"},
           {R"({"instruction": "do", "input": " ", "output": "a"})", sft, "<user:do>|<assistant:a>"},
           {R"({"question": "1+1", "answer": 2})", sft, "<user:1+1>|<assistant:2>"},
           {R"({"prompt": "p", "response": "a"})", sft, "p|a"},
           {R"({"prompt": "p", "completion": "a"})", {.always_chat = true}, "<user:p>|<assistant:a>"},
           {R"({"prompt": "p", "completion": "a", "label": false})", sft, "p"},
           {R"({"x": {"q": "p"}, "y": "a"})", {.columns = {"x.q", "y"}}, "p|a"},
           {R"({"prompt": "p", "chosen": "c", "rejected": "r"})", sft, "p|c"},
           {R"({"prompt": "so", "chosen": "so yes", "rejected": "so no"})",
            {.columns = {"chosen", "rejected"}, .pairs = true},
            "so| yes| no"},
           {R"({"w": "so yes", "l": "so no"})", {.columns = {"w", "l"}, .pairs = true}, "so| yes| no"},
           {R"({"system": "s", "question": "q", "chosen": "c", "rejected": "r"})", dpo,
            "<system:s><user:q>|<assistant:c>|<assistant:r>"},
           {R"({"conversations": [{"from": "human", "value": "q"}], "chosen": {"from": "gpt", "value": "c"},
                "rejected": {"from": "gpt", "value": "r"}})",
            dpo, "<user:q>|<assistant:c>|<assistant:r>"},
           {R"({"prompt": "q", "chosen": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "c"}],
                "rejected": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "r"}]})",
            dpo, "<user:q>|<assistant:c>|<assistant:r>"}}) {
    EXPECT_EQ(Shown(record, options), shown) << record;
  }
}

TEST(Example, ShareGptsToolsBecomeThoseOfTemplates) {
  const Example example = ReadExample(R"({"tools": "[{\"name\": \"f\"}]", "conversations": [
      {"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {}}"}, {"from": "observation", "value": "7"}]})",
                                      {});
  EXPECT_EQ(example.tools, R"([{"type": "function", "function": {"name": "f"}}])");
  EXPECT_EQ(
      jinja::ToJson(example.answers[0]),
      R"([{"role": "assistant", "content": "", "tool_calls": [{"id": "call00001", "type": "function", "function": )"
      R"({"name": "f", "arguments": {}}}]}, {"role": "tool", "content": "7", "tool_call_id": "call00001"}])");
}

TEST(Example, TokenizedRecordsKeepTheirLabels) {
  const Example example =
      ReadExample(R"({"input_ids": [5, 0, 7], "labels": [-100, 0, 7], "completion_mask": [1, 1, 0]})", {});
  EXPECT_THAT(example.ids, testing::ElementsAre(5, 0, 7));
  EXPECT_THAT(example.scored, testing::ElementsAre(false, true, false));
}

TEST(Example, FaultsAreNamed) {
  for (const auto& [record, message] : std::map<std::string, std::string>{
           {R"({"prompt": "p", "completion": null})", R"(the record has ["prompt"], and needs messages)"},
           {R"({"messages": [{"role": "user"}]})", "messages[0]: it has no text"},
           {R"({"messages": [{"role": "user", "content": [{"type": "image"}]}]})", "trains only on text"},
           {R"({"messages": 3})", "must be a list of messages"},
           {R"({"input_ids": [5, 6], "labels": [6, 7]})", "labels[0] is 6"},
           {"[]", "must be a JSON object"}}) {
    EXPECT_THAT(ErrorOf([&] { ReadExample(record, {}); }), HasSubstr(message));
  }
}

// The text with what is scored in braces.
std::string Marked(const std::string& source, std::string_view messages, const std::vector<bool>& wanted) {
  Config config;
  config.chat_template = source;
  MarkedText marked = MarkAnswers(ChatTemplate("{}", config), jinja::FromJson(messages, "").items(), wanted, {});
  for (auto span = marked.scored.rbegin(); span != marked.scored.rend(); ++span) {
    marked.text.insert(span->end, "}").insert(span->begin, "{");
  }
  return marked.text;
}

TEST(Answers, HeadersAreLeftOutWhoeverSpeaksFirstAndHoweverThePromptEnds) {
  constexpr std::string_view kMessages =
      R"([{"role": "assistant", "content": "think"}, {"role": "user", "content": "b"},
                                             {"role": "assistant", "content": "assistant:"}])";
  const std::string turns = "{% for m in messages %}{{ '^' if loop.first }}{{ m.role }}:{{ m.content }};{% endfor %}";
  for (const std::string prompt : {"{% if add_generation_prompt %}assistant:{% endif %}",
                                   "{% if add_generation_prompt %}assistant:thinking{% endif %}"}) {
    EXPECT_EQ(Marked(turns + prompt, kMessages, {true, false, true}),
              "^assistant:{think;}user:b;assistant:{assistant:;}");
  }
  EXPECT_EQ(Marked(turns + "assistant:", kMessages, {false, false, true}),
            "^assistant:think;user:b;assistant:{assistant:;}assistant:");
  const std::string tagged =
      "{% for m in messages %}{% if m.role == 'user' %}U{% else %}A{% generation %}a{% endgeneration %};{% endif %}{% "
      "endfor %}";
  EXPECT_EQ(Marked(tagged, kMessages, {false, false, true}), "Aa;UA{a};");
}

// The texts are long enough to be cut, and one tokenizer puts a space before a text.
TEST(Answers, TheScoredTokensSpellTheAnswers) {
  for (const char* file : {"post_training/model", "tokenizer/prefix.model"}) {
    const Tokenizer tokenizer = Tokenizer::Load(Fixture(file));
    MarkedText marked{"So"};
    std::string answers;
    for (uint64_t turn = 0; turn < 40; ++turn) {
      const size_t begin = marked.text.size();
      for (uint64_t i = Random(1).Below(turn, 300) + 1; i > 0; --i) marked.text += i % 3 == 0 ? " the" : " thread";
      if (turn % 2 == 0) continue;
      marked.scored.push_back({begin, marked.text.size()});
      answers += marked.text.substr(begin);
    }
    const MarkedTokens tokens = EncodeMarked(tokenizer, marked);
    std::string spelled;
    for (size_t i = 0; i < tokens.ids.size(); ++i) spelled += tokens.scored[i] ? tokenizer.Bytes(tokens.ids[i]) : "";
    EXPECT_TRUE(spelled == answers) << file;
  }
}

}  // namespace
}  // namespace weft
