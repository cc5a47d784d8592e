#include "weft/config/keys.h"

#include <sstream>

#include "config/load.h"
#include "weft/config/other_keys.h"
#include "weft/config/reference.h"
#include "weft/config/sections.h"

namespace weft {
namespace {

TEST(Keys, EachIsDeclaredOnce) {
  EXPECT_EQ(std::ranges::count(KeyCoverage(), '\n'), Keys().size() + OtherKeys().size() + NestedNames().size());
}

TEST(Keys, TheReferencePageIsCurrent) {
  EXPECT_TRUE(ReadFile(Path(WEFT_SOURCE_DIR) / "docs/config-reference.md", 1 << 20) == KeyReference())
      << "run: weft config --reference > docs/config-reference.md";
}

TEST(Keys, ThoseWithoutEffectAreReportedOnlyAwayFromTheirDefaults) {
  EXPECT_EQ(Notes({"scan_layers=true", "hardware=tpu", "dropout_rate=0", "quantization=", "lora.lora_rank=0"}), "");
  EXPECT_THAT(Notes({"enable_nnx=false", "shard_mode=explicit", "hf_access_token=shh"}),
              AllOf(HasSubstr("enable_nnx"), HasSubstr("logical_axis_rules: shard_mode"), Not(HasSubstr("shh"))));
}

TEST(Keys, ThoseThatWouldChangeResultsAreRefused) {
  for (const std::string bad :
       {"dcn_context_usp_ulysses_parallelism=-1", "subslice_shape=2,2", "num_moe_token_chunks=2",
        "custom_mesh_and_rule=ep-as-cp", "context_parallel_strategy=ulysses", "tokenizer_type=wordpiece",
        "quantization=te_nvfp4", "muon_include_routers=false", "skip_step_on_nan=true", "scan_layers=maybe",
        "formatting_func_path=a.b"}) {
    EXPECT_THAT(Refusal({bad}), HasSubstr(bad.substr(0, bad.find('=')) + " cannot be")) << bad;
  }
  EXPECT_THAT(Refusal({"emb_dim=64"}), HasSubstr("set base_emb_dim"));
  EXPECT_THAT(Refusal({"lr=0.1"}), HasSubstr("did you mean learning_rate?"));
}

Strings AxesOf(const Config& config, std::string_view logical) {
  const auto rule = std::ranges::find(config.logical_axis_rules, logical, &AxisRule::logical);
  return rule == config.logical_axis_rules.end() ? Strings{"(no rule)"} : rule->physical;
}

TEST(AxisRules, TheCommandLineMergesAndAFileReplaces) {
  const std::string rules = "logical_axis_rules=[[embed, tensor], [kv, []]]";
  const Config merged = Load({rules});
  EXPECT_EQ(std::ranges::count(merged.logical_axis_rules, "embed", &AxisRule::logical), 1);
  EXPECT_THAT(AxesOf(merged, "embed"), ElementsAre("tensor"));
  EXPECT_THAT(AxesOf(merged, "layers"), ElementsAre("stage"));
  EXPECT_EQ(Load({rules, "override_logical_axis_rules=true"}).logical_axis_rules.size(), 2);

  const TempFolder folder;
  const Path file = folder.Write("my.yml", "logical_axis_rules: [[mlp, [fsdp]], [embed, [fsdp]]]");
  EXPECT_EQ(Load({file, rules}).logical_axis_rules, (AxisRules{{"mlp", {"fsdp"}}, {"embed", {"tensor"}}, {"kv", {}}}));
  EXPECT_THAT(Notes({file}), HasSubstr("leaves these uncut: activation_batch"));
  const Config edited = Load({folder.Write("base.yml", "logical_axis_rules: [[mlp, [fsdp]]]")});
  EXPECT_THAT(AxesOf(edited, "mlp"), ElementsAre("fsdp"));
  EXPECT_THAT(AxesOf(edited, "layers"), ElementsAre("stage"));
  EXPECT_EQ(Load({folder.Write("again.yml", ToYaml(merged))}).Values(), merged.Values());
}

TEST(AxisRules, SlipsAreCaught) {
  EXPECT_THAT(Refusal({"logical_axis_rules=[[embed, [fdsp]]]"}), HasSubstr("did you mean fsdp?"));
  EXPECT_THAT(Refusal({"mesh_axes=[fsdp, data, fsdp]"}), HasSubstr("fsdp twice"));
  EXPECT_THAT(Refusal({"data_sharding=[[rows]]"}), HasSubstr("not a mesh axis"));
  EXPECT_THAT(Refusal({"logical_axis_rules=[embed, fsdp]"}), HasSubstr("a list of pairs"));
  EXPECT_THAT(Notes({"logical_axis_rules=[[embedd, fsdp]]"}), HasSubstr("no effect: embedd"));
  EXPECT_THAT(Notes({"mlpwo=device"}), HasSubstr("without remat_policy=custom"));
  EXPECT_THAT(Notes({"remat_policy=custom", "mlpwo=offload", "ici_pipeline_parallelism=2"}),
              HasSubstr("stays on the device"));
}

TEST(AxisRules, PureFsdpHasOneAxis) {
  const Config config = Load({"custom_mesh_and_rule=pure-fsdp"});
  EXPECT_THAT(config.mesh_axes, ElementsAre("fsdp"));
  EXPECT_THAT(AxesOf(config, "embed"), ElementsAre("fsdp"));
  EXPECT_THAT(AxesOf(config, "mlp"), ElementsAre());
  const TempFolder folder;
  EXPECT_EQ(Notes({folder.Write("again.yml", ToYaml(config))}), "");
}

TEST(MaxText, EveryKeyIsKnownWithItsDefault) {
  const Path table = Shared("reference/maxtext-keys.tsv");
  SKIP_WITHOUT(table);
  std::istringstream lines(ReadFile(table, 1 << 20));
  std::string line, defaults;
  const std::string coverage = "\n" + KeyCoverage();
  for (std::getline(lines, line); std::getline(lines, line);) {
    Strings cells;
    for (std::istringstream row(line); std::getline(row, cells.emplace_back(), '\t');) continue;
    EXPECT_TRUE(coverage.find("\n" + cells[0] + "\t") != coverage.npos) << cells[0];
    const std::string& value = cells[7] == "=" || cells[7] == "-" ? cells[3] : cells[7];
    if (!value.starts_with('(')) defaults += fmt::format("{}: {}\n", cells[0], value);
  }
  const TempFolder folder;
  const Path base = folder.Write("base.yml", defaults);
  EXPECT_THAT(Load({base}).set_keys, ElementsAre());
  EXPECT_EQ(Notes({base}), "");
}

TEST(MaxText, ItsOwnConfigsLoad) {
  const Path configs = Shared("data/maxtext-configs");
  SKIP_WITHOUT(configs);
  EXPECT_THAT(Load({configs / "base.yml"}).set_keys, ElementsAre());
  EXPECT_EQ(Notes({configs / "base.yml"}), "");
  EXPECT_EQ(Load({configs / "tpu/tpu_smoke_test.yml"}).emb_dim, 32);
  EXPECT_EQ(Load({configs / "gpu/gpu_smoke_test.yml"}).max_segments_per_seq, 32);
  for (const std::string model : {"llama2-7b", "llama2-70b", "llama3-8b", "llama3-70b", "llama3-405b"}) {
    const auto preset = Load({"model_name=" + model}).Values();
    EXPECT_EQ(Load({configs / "base.yml", "model_name=" + model}).Values(), preset);
    auto from_file = Load({configs / "models" / (model + ".yml")}).Values();
    from_file["model_name"] = preset.at("model_name");
    EXPECT_EQ(from_file, preset);
  }
}

TEST(Sections, ANestedKeyHasEitherName) {
  const TempFolder folder;
  const Path file = folder.Write(
      "my.yml", "use_dpo: true\ndpo:\n  dpo_beta: 0.3\n  algo: orpo\nlora:\nsteps: ${dpo.max_prompt_length}\n");
  const Config config = Load({file, "dpo={max_prompt_length: 7}", "algo=dpo", "rl.system_prompt=[as typed"});
  EXPECT_EQ(std::tie(config.dpo_beta, config.algo, config.steps, config.system_prompt),
            std::tuple(0.3, "dpo", 7, "[as typed"));
  EXPECT_THAT(Refusal({"dpo.lora_rank=1"}), HasSubstr("unknown key"));
  EXPECT_THAT(Refusal({folder.Write("two.yml", "dpo_beta: 1\ndpo: {dpo_beta: 2}")}), HasSubstr("dpo_beta is also at"));
  EXPECT_EQ(Notes({"use_rollout_logps=true"}), "");
  EXPECT_THAT(Refusal({"use_sft=true", "use_dpo=true"}), HasSubstr("one method"));
}

TEST(Sections, TheStudentIsTheRunsOwnModel) {
  const TempFolder folder;
  const Path file =
      folder.Write("my.yml", "head_dim: 8\nstudent_overrides: {head_dim: 16}\nteacher_overrides: {head_dim: 32}\n");
  const Config config = Load({file, "teacher_overrides.mlp_activations=[gelu]", "student_params_to_update=[mlp]"});
  EXPECT_EQ(config.head_dim, 16);
  EXPECT_TRUE(config.use_distillation);
  EXPECT_THAT(config.trainable_parameters_mask, ElementsAre("mlp"));
  EXPECT_THAT(config.teacher_overrides, ElementsAre("head_dim=32", "mlp_activations=[\"gelu\"]"));
  EXPECT_EQ(Load({folder.Write("again.yml", ToYaml(config))}).Values(), config.Values());
}

TEST(MaxText, ItsPostTrainingConfigsLoad) {
  const Path configs = Shared("data/maxtext-configs/post_train");
  SKIP_WITHOUT(configs);
  const Config distillation = Load({configs / "distillation-sft.yml"});
  EXPECT_TRUE(distillation.use_distillation);
  EXPECT_EQ(distillation.tokenizer_path, "hf://meta-llama/Llama-3.1-8B");
  const Config dpo = Load({configs / "dpo.yml", "load_parameters_path=a", "train_files=b", "eval_files=c"});
  EXPECT_EQ(std::tie(dpo.dataset_type, dpo.tokenizer_path), std::tuple("text", ""));
}

}  // namespace
}  // namespace weft
