#include "config/load.h"

namespace weft {
namespace {

TEST(Values, NumbersAndBooleansInEverySpelling) {
  const Config c = Load({"steps=10_000", "per_device_batch_size=4.0", "checkpoint_period=1e3", "learning_rate=3.e-4",
                         "adam_eps=1e-6", "adam_b1=.5", "packing=No", "logits_via_embedding=True", "num_epoch=+2",
                         "reuse_example_batch=1", "init_weights_seed=9007199254740993"});
  EXPECT_EQ(c.steps, 10000);
  EXPECT_EQ(c.per_device_batch_size, 4);
  EXPECT_EQ(c.checkpoint_period, 1000);
  EXPECT_EQ(c.learning_rate, 3e-4);
  EXPECT_EQ(c.adam_eps, 1e-6);
  EXPECT_EQ(c.adam_b1, 0.5);
  EXPECT_EQ(c.num_epoch, 2);
  EXPECT_EQ(c.init_weights_seed, 9007199254740993);
  EXPECT_FALSE(c.packing);
  EXPECT_TRUE(c.logits_via_embedding);
  EXPECT_TRUE(c.reuse_example_batch);
}

TEST(Values, BadOnesAreRefusedByName) {
  for (const std::string bad : {"steps=0",
                                "steps=-2",
                                "steps=1,000",
                                "steps=010",
                                "steps=true",
                                "steps=",
                                "steps=1e30",
                                "steps=[1]",
                                "per_device_batch_size=0",
                                "learning_rate=nan",
                                "learning_rate=inf",
                                "learning_rate=-1",
                                "learning_rate=1e999",
                                "adam_b2=1",
                                "packing=maybe",
                                "dtype=float16",
                                "remat_policy=null",
                                "dataset_type=mmap",
                                "mlp_activations=[]",
                                "mlp_activations=[silu,silu,silu]",
                                "mlp_activations=swiglu",
                                "train_files=[a,'']",
                                "train_files={a,b}",
                                "run_name=[a]",
                                "base_output_directory=ftp://host",
                                "decode_sampling_temperature=0"}) {
    EXPECT_THAT(Refusal({bad}), HasSubstr(bad.substr(0, bad.find('=')) + " cannot be")) << bad;
  }
  EXPECT_THAT(Refusal({"train_data_columns=[a,b]"}), HasSubstr("cannot be several columns"));
  EXPECT_THAT(Refusal({"dtype=bfloat"}), HasSubstr("one of float32, bfloat16"));
  EXPECT_THAT(Refusal({"prompt=caf\xe9"}), HasSubstr("not valid UTF-8"));
}

TEST(Values, NoneIsNullExceptAsAPolicy) {
  const Config c = Load({"tokenizer_path=None", "max_num_checkpoints_to_keep=null", "remat_policy=None", "run_name="});
  EXPECT_EQ(c.tokenizer_path, "");
  EXPECT_FALSE(c.IsSet("tokenizer_path"));
  EXPECT_EQ(c.max_num_checkpoints_to_keep, 0);
  EXPECT_EQ(c.remat_policy, "none");
  EXPECT_EQ(c.RunFolder(), "out/train");
}

TEST(Values, APromptIsTakenAsTyped) {
  for (const std::string prompt : {"Q: why? # A", "[a, b]", "{", "007", "none", "null", "", " a ", "\"Hi\"", "a=b.yml",
                                   "${HOME}", "\\${x} \\\\${", "one\ntwo\t\x01", "naïve 日本\u0085\u2028"}) {
    const Config config = Load({"prompt=" + prompt});
    EXPECT_EQ(config.prompt, prompt);
    EXPECT_EQ(ConfigFromValues(config.Values()).prompt, prompt);
    EXPECT_EQ(Load({TempFolder().Write("c.yml", ToYaml(config))}).prompt, prompt);
  }
}

TEST(Values, ABareStringIsAListOfOne) {
  EXPECT_THAT(Load({"train_files=*.txt"}).train_files, ElementsAre("*.txt"));
  EXPECT_THAT(Load({"train_files=[ab]*, c.txt"}).train_files, ElementsAre("[ab]*, c.txt"));
  EXPECT_THAT(Load({"train_files=[a/*.txt, '*.md']"}).train_files, ElementsAre("a/*.txt", "*.md"));
  EXPECT_THAT(Refusal({"train_files=[*.txt]"}), HasSubstr("in quotes"));
  EXPECT_THAT(Load({"train_files=~/a"}).train_files, ElementsAre(std::string(std::getenv("HOME")) + "/a"));
}

TEST(Values, References) {
  const Config c = Load({"steps=7", "checkpoint_period=${steps}", "run_name=s${checkpoint_period}_${dtype}\\${x}",
                         "train_files=[a, 'b${steps}']", "eval_files=${train_files}"});
  EXPECT_EQ(c.checkpoint_period, 7);
  EXPECT_EQ(c.run_name, "s7_bfloat16${x}");
  EXPECT_THAT(c.eval_files, ElementsAre("a", "b7"));
  EXPECT_THAT(Refusal({"steps=${num_epoch}", "num_epoch=${steps}"}), HasSubstr("refers to itself"));
  EXPECT_THAT(Refusal({"run_name=${step}"}), HasSubstr("did you mean steps?"));
  EXPECT_THAT(Refusal({"run_name=${steps"}), HasSubstr("never closed"));
}

TEST(Values, ScaleGoesToHeadsThenWidthThenDepth) {
  const auto sizes = [](const std::string& scale) {
    const Config c = Load({"global_parameter_scale=" + scale});
    return std::vector{c.num_query_heads, c.num_kv_heads, c.mlp_dim, c.emb_dim, c.num_decoder_layers};
  };
  EXPECT_THAT(sizes("1"), ElementsAre(16, 16, 7168, 2048, 16));
  EXPECT_THAT(sizes("2"), ElementsAre(32, 32, 14336, 2048, 16));
  EXPECT_THAT(sizes("4"), ElementsAre(32, 32, 14336, 4096, 16));
  EXPECT_THAT(sizes("8"), ElementsAre(32, 32, 14336, 4096, 32));
  EXPECT_THAT(sizes("16"), ElementsAre(64, 64, 28672, 4096, 32));
}

TEST(Values, StepsAndBatchFallBack) {
  EXPECT_EQ(Load({"steps=-1", "learning_rate_schedule_steps=9"}).TotalSteps(), 9);
  EXPECT_EQ(Load({"steps=5"}).ScheduleSteps(), 5);
  EXPECT_EQ(Load({"per_device_batch_size=3"}).EvalRows(), 3);
  EXPECT_EQ(Load({"eval_per_device_batch_size=2"}).EvalRows(), 2);
}

TEST(Values, ConflictsAreRefused) {
  const std::pair<Strings, std::string> cases[] = {
      {{"base_num_kv_heads=3"}, "multiple of base_num_kv_heads"},
      {{"head_dim=7"}, "must be even"},
      {{"global_parameter_scale=3"}, "power of two"},
      {{"rope_min_timescale=2e4"}, "must not be above"},
      {{"steps=-1"}, "both -1"},
      {{"adam_eps=0"}, "both 0"},
      {{"lr_schedule_type=wsd", "warmup_steps_fraction=0.95"}, "more than 1"},
      {{"decode_sampling_strategy=nucleus"}, "needs decode_sampling_nucleus_p"},
      {{"decode_sampling_strategy=composite", "decode_sampling_nucleus_p=0.5"}, "needs decode_sampling_top_k"},
      {{"train_files=a", "eval_interval=5"}, "set eval_files"},
      {{"dataset_type=synthetic", "eval_interval=5"}, "needs eval_steps"},
      {{"dataset_type=synthetic", "train_files=a"}, "would ignore train_files"},
      {{"run_name=../a"}, "plain folder name"},
  };
  for (const auto& [args, message] : cases) EXPECT_THAT(Refusal(args), HasSubstr(message));
  EXPECT_THAT(Refusal({"base_num_query_heads=6", "base_num_kv_heads=x"}), Not(HasSubstr("multiple")));
}

TEST(Values, LikelyMistakesAreNoted) {
  EXPECT_THAT(Notes({"decode_sampling_temperature=0.7"}), HasSubstr("no effect with decode_sampling_strategy=greedy"));
  EXPECT_THAT(Notes({"steps=20", "learning_rate_schedule_steps=10"}), HasSubstr("is 0 from step 10"));
  EXPECT_THAT(Notes({"batch_size=1"}), HasSubstr("per_device_batch_size"));
  EXPECT_THAT(Notes({"steps=1", "steps=2"}), HasSubstr("only the last counts"));
  EXPECT_EQ(Notes({"steps=20", "train_files=a"}), "");
}

TEST(Values, AChosenKeyStaysUnset) {
  Config config = Load({"steps=5", "train_files=a"});
  config.Choose("base_emb_dim", "64");
  EXPECT_EQ(config.emb_dim, 64);
  EXPECT_EQ(config.dataset_type, "text");
  EXPECT_THAT(config.set_keys, ElementsAre("steps", "train_files"));
  EXPECT_THAT(ErrorOf([&] { config.Choose("steps", "6"); }), HasSubstr("the config sets it"));
  EXPECT_THAT(ErrorOf([&] { config.IsSet("stpes"); }), HasSubstr("stpes"));
}

TEST(Values, StoredValuesComeBackExactlyAndLieLowest) {
  const Config run = Load({"run_name=a", "learning_rate=0.30000000000000004", "global_parameter_scale=2",
                           "model_name=llama3-8b", "remat_policy=none", "train_files=['a,b', 'null']"});
  const Config back = ConfigFromValues(run.Values());
  EXPECT_EQ(back.Values(), run.Values());
  EXPECT_EQ(back.learning_rate, 0.1 + 0.2);
  EXPECT_EQ(back.num_kv_heads, 16);
  EXPECT_EQ(ConfigFromValues(Config().Values()).dataset_type, "tfds");
  EXPECT_THAT(ErrorOf([] { ConfigFromValues({{"from_the_future", "1"}}); }), HasSubstr("from_the_future"));

  const Config decode = LoadConfig("decode", Strings{"base.yml", "remat_policy=full"}, run.Values());
  EXPECT_EQ(decode.RunFolder(), "out/a");
  EXPECT_EQ(decode.emb_dim, 4096);
  EXPECT_EQ(decode.remat_policy, "full");
  EXPECT_THAT(decode.set_keys, ElementsAre("remat_policy"));
}

TEST(Values, AResolvedConfigLoadsAsItself) {
  const TempFolder folder;
  Config config =
      Load({"model_name=llama2-7b", "per_device_batch_size=12", "train_files=a\\${b", "hf_access_token=shh"});
  const auto values = config.Values();
  config.Choose("steps", "437");
  std::string yaml = ToYaml(config);
  EXPECT_THAT(yaml, AllOf(HasSubstr("\nsteps: 437\n"), HasSubstr("\nemb_dim: 4096\n"), Not(HasSubstr("shh")),
                          HasSubstr("\nlearning_rate: 3.0e-05\n")));
  const Config again = Load({folder.Write("a.yml", yaml)});
  EXPECT_EQ(again.Values(), values);
  EXPECT_EQ(again.set_keys, config.set_keys);

  yaml.replace(yaml.find("\nsteps: 437"), 11, "\nsteps: 500");
  const Config edited = Load({folder.Write("b.yml", yaml)});
  EXPECT_EQ(edited.steps, 500);
  EXPECT_TRUE(edited.IsSet("steps"));
}

}  // namespace
}  // namespace weft
