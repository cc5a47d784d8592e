#include "weft/chat/chat_template.h"

#include "support/files.h"
#include "weft/hub/digest.h"
#include "weft/jinja/json.h"
#include "weft/jinja/operators.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::Value;
using testing::HasSubstr;

constexpr const char* kHello = R"([{"role": "user", "content": "Hello"}])";

Config With(std::string Config::* key, const std::string& value) {
  Config config;
  config.*key = value;
  return config;
}

// As tests/oracles/chat_oracle.py makes it.
std::string Digest(const ChatTemplate& chat, const Value& entry, bool add_generation_prompt) try {
  const auto json = [&](const char* key) {
    return GetItem(entry, key).is(Value::kUndefined) ? "" : ToJson(GetItem(entry, key));
  };
  auto [text, spans, turns] = chat.Render({json("messages"), json("tools"), json("variables"), add_generation_prompt});
  if (const size_t at = text.find("Current date: "); at != std::string::npos) text.erase(at + 14, 10);
  for (const auto& [begin, end] : spans) text += fmt::format(" {} {}", begin, end);
  return Sha256(TempFolder().Write("text", text)).substr(0, 8);
} catch (const Error&) {
  return "error";
}

TEST(ChatTemplate, RendersEveryPublishedTemplateAsTransformersDoes) {
  SKIP_WITHOUT(Shared("data/chat/templates"));
  const Value record = jinja::FromJson(ReadFile(Fixture("chat/published.json"), 1 << 20), "the record");
  const Value conversations = GetItem(record, "conversations");
  for (const FileInfo& file : ListFolder(Shared("data/chat/templates"))) {
    const ChatTemplate chat(R"({"bos_token": "<s>", "eos_token": "</s>"})",
                            With(&Config::chat_template_path, file.path));
    const std::vector<std::string> digests =
        jinja::Split(GetItem(GetItem(record, "digests"), file.path.filename().string()).text(), " ");
    size_t at = 0;
    for (const auto& [name, entry] : conversations.entries()) {
      for (const bool prompt : {true, false})
        EXPECT_EQ(Digest(chat, entry, prompt), digests.at(at++)) << file.path << name.text();
    }
  }
}

class ModelFolder : public testing::Test {
 protected:
  ModelFolder() { CopyFile(Fixture("tokenizer/tokenizer.json"), folder_ / "tokenizer.json"); }

  // After a save, as in a checkpoint or an export.
  std::string Render(const Conversation& conversation = {kHello}, const Config& config = {}) const {
    const TempFolder saved;
    WithGivenChatTemplate(Tokenizer::Load(folder_.path()), config)->Save(saved.path());
    return ChatTemplate(Tokenizer::Load(saved.path()), {}).Render(conversation).text;
  }

  TempFolder folder_;
};

TEST_F(ModelFolder, RanksItsTemplatesAsTransformersDoes) {
  EXPECT_FALSE(ChatTemplate::Exists(Tokenizer::Load(folder_.path()), {}));
  EXPECT_THAT(ErrorOf([&] { Render(); }), HasSubstr("chat_template_path=FILE.jinja"));
  folder_.Write("chat_template.json", R"({"chat_template": "processor"})");
  EXPECT_EQ(Render(), "processor");
  folder_.Write(
      "tokenizer_config.json",
      R"({"chat_template": [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "config"}]})");
  EXPECT_TRUE(ChatTemplate::Exists(Tokenizer::Load(folder_.path()), {}));
  EXPECT_EQ(Render(), "config");
  EXPECT_EQ(Render({kHello, "[]"}), "tools");
  folder_.Write("chat_template.jinja", "file");
  EXPECT_EQ(Render({kHello, "[]"}), "file");
  folder_.Write("additional_chat_templates/tool_use.jinja", "tools' file");
  EXPECT_EQ(Render(), "file");
  EXPECT_EQ(Render({kHello, "[]"}), "tools' file");

  Config config = With(&Config::chat_template_path, folder_.Write("mine.JSON", R"({"chat_template": "mine"})"));
  EXPECT_EQ(Render({kHello, "[]"}, config), "mine");
  config.chat_template = "key";
  EXPECT_EQ(Render({kHello}, config), "key");
  EXPECT_THAT(ErrorOf([&] { Render({kHello}, With(&Config::chat_template, "{% if")); }),
              HasSubstr("chat_template, line 1"));
  EXPECT_THAT(ErrorOf([&] { Render({kHello}, With(&Config::chat_template_path, folder_.Write("none.json", "{}"))); }),
              HasSubstr("none.json holds no chat template"));
}

TEST(ChatTemplate, TakesVariablesFromTheTokenizerThenTheConfigThenTheCall) {
  const ChatTemplate chat(
      R"({"bos_token": {"content": "<s>"}, "eos_token": "</s>", "pad_token": null, "add_bos_token": true,
          "extra_special_tokens": {"image": "<i>"},
          "chat_template": "{{ [bos_token, eos_token, pad_token, add_bos_token, image, a, b, tools, documents] }}"})",
      With(&Config::chat_template_kwargs, R"({"eos_token": "END", "a": 1, "b": 2})"));
  EXPECT_EQ(chat.Render({.messages = kHello, .variables = R"({"b": 3})"}).text,
            "['<s>', 'END', Undefined, Undefined, '<i>', 1, 3, None, None]");
}

TEST(ChatTemplate, SaysWhatIsWrongWithAConversation) {
  const ChatTemplate chat("{}", With(&Config::chat_template, "\n{{ raise_exception('Roles must alternate') }}"));
  const auto fault = [&](const Conversation& conversation) { return ErrorOf([&] { chat.Render(conversation); }); };
  EXPECT_EQ(fault({kHello}), "chat_template, line 2: Roles must alternate");
  EXPECT_THAT(fault({"[{},\n]"}), HasSubstr("cannot read messages: it is not JSON: parse error at line 2"));
  EXPECT_THAT(fault({"[\"\xff\"]"}), HasSubstr("UTF-8"));
  EXPECT_EQ(fault({"{}"}), "messages must be a JSON array, and is a dict");
  EXPECT_EQ(fault({"[]"}), "messages is empty");
  EXPECT_THAT(fault({R"([{"from": "human", "value": "Hello"}])"}), HasSubstr("messages[0] has no role"));
  EXPECT_EQ(fault({kHello, "[1]"}), "tools[0] must be a JSON object, and is an integer");
  EXPECT_EQ(fault({kHello, "", R"({"messages": []})"}), "chat_template_kwargs cannot set messages");
}

}  // namespace
}  // namespace weft
