#include "cli/program.h"

namespace weft {
namespace {

TEST_F(Program, RendersAChatTemplateByteForByte) {
  folder_.Write("t.jinja", "{{ bos_token }}{{ messages[0].content }}|{{ tools }}|{{ add_generation_prompt }}\n");
  folder_.Write("m.json", R"([{"role": "user", "content": " é\n"}])");
  folder_.Write("tools.json", R"([{"b": 1, "a": 2}])");
  const Outcome bare = Shell("weft chat --render t.jinja < m.json");
  EXPECT_THAT(bare, Exits(0, "bos_token is empty"));
  EXPECT_EQ(bare.out, " é\n|None|True");
  EXPECT_EQ(Shell(R"(weft chat --render t.jinja --tools tools.json --no-generation-prompt \
                     'chat_template_kwargs={"bos_token": "<s>"}' < m.json)")
                .out,
            "<s> é\n|[{'b': 1, 'a': 2}]|False");
  EXPECT_THAT(Shell("echo hello | weft chat --render t.jinja"), Exits(1, "not JSON"));
  EXPECT_THAT(Shell("weft chat --render absent.jinja < m.json"), Exits(1, "absent.jinja"));
  EXPECT_THAT(Shell("weft chat --render"), Exits(2, "name a file after --render"));
}

TEST_F(Program, ChatsWithTheTemplateThatARunAndItsExportKeep) {
  folder_.Write("t.jinja", "{% for m in messages %}{{ m.content }}{% endfor %}");
  folder_.Write("m.json", R"([{"role": "user", "content": "Kept"}])");
  ASSERT_THAT(Train("run_name=a steps=30 chat_template_path=t.jinja"), Exits(0, ""));
  EXPECT_EQ(Shell("rm t.jinja && weft chat --render out/a < m.json").out, "Kept");
  EXPECT_EQ(Shell("weft export out/a hub && weft chat --render hub < m.json").out, "Kept");

  // This template makes a chat one text, which decode continues alike.
  const auto continued = [&](const std::string& prompt) {
    return Shell("weft decode out/a max_new_tokens=2 'prompt=" + prompt + "'")
        .out.substr(prompt.size(), std::string::npos);
  };
  const auto chat = [&](const std::string& lines) {
    return Shell("printf '" + lines + "' | weft chat out/a max_new_tokens=2 'system_prompt=It was'").out;
  };
  const std::string first = chat(" the\\r\\n\\n");
  EXPECT_EQ(first, continued("It was the"));
  EXPECT_EQ(chat(" the\\n/clear\\n the"), first + first);
  EXPECT_EQ(chat(" the\\n by the"), first + continued("It was the" + first.substr(0, first.size() - 1) + " by the"));
  EXPECT_THAT(Shell("seq -s ' ' 99 | weft chat out/a"), Exits(1, "the context holds 32"));
  EXPECT_THAT(Shell("echo {} > hub/tokenizer_config.json && echo Hello | weft chat hub"),
              Exits(2, "no default chat template"));
}

}  // namespace
}  // namespace weft
