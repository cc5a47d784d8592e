#include "config/load.h"

namespace weft {
namespace {

class Layers : public testing::Test {
 protected:
  void TearDown() override {
    for (const char* name : {"M_STEPS", "M_STPES"}) unsetenv(name);
  }

  std::string File(std::string_view text) const { return folder_.Write("my.yml", text); }

  TempFolder folder_;
};

TEST_F(Layers, EachBeatsTheOneBelow) {
  folder_.Write("up/root.yml", "steps: 1\nnum_epoch: 1\nthreads: 1\nvocab_size: 99\n");
  folder_.Write("up/mid.yml", "base_config: root.yml\nmodel_name: llama2-7b\n");
  const Strings args = {folder_.Write("my.YAML", "base_config: up/mid.yml\nsteps: 2\nnum_epoch: 2\nthreads: 2\n"),
                        "steps=3", "num_epoch=3"};
  setenv("M_STEPS", "4", 1);
  setenv("M_STPES", "5", 1);
  const Config c = Load(args);
  EXPECT_THAT((std::vector{c.emb_dim, c.vocab_size, c.threads, c.num_epoch, c.steps}), ElementsAre(4096, 99, 2, 3, 4));
  EXPECT_THAT(Notes(args), AllOf(HasSubstr("root.yml:4: vocab_size is 99, where the model llama2-7b has 32000"),
                                 HasSubstr("M_STEPS sets steps, over the command line"),
                                 HasSubstr("M_STPES is ignored: there is no key stpes; did you mean steps?")));
}

TEST_F(Layers, TheCommandLineChangesAModelOnlyWhenTold) {
  EXPECT_THAT(Refusal({"model_name=llama2-7b", "base_emb_dim=64"}), HasSubstr("override_model_config=true"));
  EXPECT_EQ(Load({"model_name=llama2-7b", "base_emb_dim=64", "override_model_config=true"}).emb_dim, 64);
  EXPECT_EQ(Notes({"model_name=llama2-7b", "base_emb_dim=4_096"}), "");
}

TEST_F(Layers, ModelFilesAndNames) {
  folder_.Write("models/mine.yml", "base_emb_dim: 48\n");
  folder_.Write("models/mixtral-8x7b.yml", "base_emb_dim: 48\n");
  const Config mine = Load({File("model_name: mine")});
  EXPECT_EQ(mine.emb_dim, 48);
  EXPECT_TRUE(mine.IsSet("base_emb_dim"));
  EXPECT_EQ(Load({TempFolder().Write("moved.yml", ToYaml(mine))}).emb_dim, 48);
  EXPECT_THAT(Refusal({File("model_name: weaver-mini")}), HasSubstr("not implemented yet"));
  EXPECT_THAT(Refusal({"model_name=lama2-7b"}), HasSubstr("did you mean llama2-7b?"));
}

TEST_F(Layers, AnAbsentBaseIsTheDefaultsAndAnyOtherFileIsAnError) {
  EXPECT_EQ(Load({"no/such/base.yml"}).Values(), Load({}).Values());
  EXPECT_EQ(Load({File("base_config: base.yml\nsteps: 3")}).steps, 3);
  EXPECT_THAT(Refusal({"no/such.yml"}), HasSubstr("no/such.yml does not exist"));
  EXPECT_THAT(Refusal({File("\nbase_config: other.yml")}), AllOf(HasSubstr("my.yml:2"), HasSubstr("does not exist")));
}

TEST_F(Layers, OnlyTheEditsOfABaseCount) {
  folder_.Write("base.yml",
                "steps: 150_001\nper_device_batch_size: 2.0\nbase_emb_dim: 2048\ndataset_type: synthetic\n");
  folder_.Write("models/any.yml", "");
  const Config c =
      Load({folder_.Write("tpu/my.yml", "base_config: base.yml"), "model_name=llama2-7b", "train_files=a"});
  EXPECT_FALSE(c.IsSet("steps"));
  EXPECT_TRUE(c.IsSet("per_device_batch_size"));
  EXPECT_EQ(c.per_device_batch_size, 2);
  EXPECT_EQ(c.emb_dim, 4096);
  EXPECT_EQ(c.dataset_type, "text");
}

TEST_F(Layers, AllErrorsComeAtOnce) {
  EXPECT_THAT(
      Refusal({File("stpes: 3\ndtype: int8\nlora:\n  lora_rank: -4\ndtype: float32\n"), "head_dim=3", "--steps=3",
               "best", "other.yml", "base_config=a.yml"}),
      AllOf(HasSubstr("9 errors"), HasSubstr("my.yml:1: unknown key \"stpes\"; did you mean steps?"),
            HasSubstr("my.yml:2: dtype cannot be"), HasSubstr("my.yml:4: lora_rank cannot be"),
            HasSubstr("my.yml:5: dtype is also at"), HasSubstr("must be even"), HasSubstr("without dashes"),
            HasSubstr("expected key=value"), HasSubstr("one config file"), HasSubstr("belongs in a YAML file")));
}

TEST_F(Layers, FilesAsEditorsSaveThem) {
  using namespace std::string_view_literals;
  for (const std::string_view text :
       {"\xef\xbb\xbfsteps: 3\r\n"sv, "\xff\xfes\0t\0e\0p\0s\0:\0 \0003\0"sv, "---\nsteps: 3 # few\n...\n"sv,
        "steps: 3\n---\n"sv, "{\"steps\": 3}"sv, "threads: &n 3\nsteps: *n"sv, "steps: !!int '3'"sv}) {
    EXPECT_EQ(Load({File(text)}).steps, 3) << text;
  }
  EXPECT_THAT(Notes({File("# nothing\n")}), HasSubstr("has no keys"));
  EXPECT_EQ(Load({File("prompt: |\n  a: b\n  c\n")}).prompt, "a: b\nc\n");
}

TEST_F(Layers, BrokenFilesAreRefused) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 12; ++i)
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  const std::pair<std::string, std::string> cases[] = {
      {"prompt: \"open\nsteps: 3\n", "never closed"},
      {"steps: 3\nprompt: Q: why\n", "my.yml:2: not valid YAML"},
      {"steps=3\nthreads=2\n", "`key: value`"},
      {"steps: 3\n---\nsteps: 4\n", "second document"},
      {"```yaml\nsteps: 3\n```\n", "remove the ``` lines"},
      {"threads: 1\nsteps:\u00a03\nnum_epoch: 2\n", "no-break space"},
      {"lora:\n\tlora_rank: 0\n", "tabs"},
      {",", "not valid YAML"},
      {"prompt: [a]", "put it in quotes"},
      {"prompt: !include a.txt", "!include"},
      {"train_files: *.txt", "in quotes"},
      {"base_config: my.yml", "leads back"},
      {"steps: &a [*a]", "its own anchor"},
      {"steps: " + std::string(100, '[') + std::string(100, ']'), "nested too deeply"},
      {bomb, "too large"},
      {std::string(2 << 20, '#'), "my.yml"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(Refusal({File(text)}), HasSubstr(message));
}

}  // namespace
}  // namespace weft
