// effects.txt shows that a key changes something. These show that the change is the right one.

#include "cli/program.h"
#include "hub/hub_test.h"
#include "keys/table.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/chat/question_format.h"
#include "weft/models/encoders/blocks.h"
#include "weft/train/data_sources.h"

namespace weft {
namespace {

const std::string kMixture = "decoder_block=mixtral num_experts=4 num_experts_per_tok=3 base_moe_mlp_dim=8 ";

// In which the keys count as set.
Config WithKeys(const std::string& keys, int devices = 1) {
  const Strings changes = Parted("base_num_decoder_layers=2 " + keys, ' ');
  Config config = MeshConfig(devices, changes);
  for (const std::string& change : changes) config.set_keys.insert(KeyOf(change));
  return config;
}

std::vector<double> Losses(const std::string& keys, int devices = 1, int steps = 5) {
  const auto backend = MakeCpuBackend(1, devices);
  TrainStep step(WithKeys(keys, devices), *backend);
  StartAtRandom(step);
  PackedRows rows;
  std::vector<double> losses;
  for (int i = 0; i < steps; ++i) {
    rows.Next(step.batch());
    step.Run(i);
    losses.push_back(step.metrics().at("learning/loss"));
  }
  return losses;
}

auto AreNear(const std::vector<double>& losses) { return testing::Pointwise(testing::DoubleNear(1e-4), losses); }

TEST(Meanings, HoldOnAMesh) {
  const std::string older =
      " mesh_axes=[fsdp,sequence,tensor_transpose,context_autoregressive] sharding_tolerance=1 "
      "logical_axis_rules=[[activation_length,[sequence]],[embed,[tensor_transpose]],[mlp,[context_autoregressive]]] "
      "ici_sequence_parallelism=2 ici_tensor_transpose_parallelism=2 ici_context_autoregressive_parallelism=2";
  for (const auto& [keys, mesh] : std::vector<std::pair<std::string, std::string>>{
           {kMixture + "prefuse_moe_weights=true use_random_routing=true float32_weight_sum=false",
            " ici_expert_parallelism=2 ici_tensor_parallelism=2"},
           {"use_untrainable_positional_embedding=true cast_logits_to_fp32=false use_tunix_gradient_accumulation=true "
            "gradient_accumulation_steps=2",
            " ici_tensor_parallelism=2 ici_context_parallelism=2"},
           {"weight_sparsity_n=2 weight_sparsity_m=4 weight_sparsity_start_step=1 weight_sparsity_update_step=3",
            " gradient_accumulation_steps=2 ici_pipeline_parallelism=2"},
           {"", older}}) {
    EXPECT_THAT(Losses(keys + mesh, 8), AreNear(Losses(keys))) << keys;
  }
}

TEST(Meanings, ALossInFloat32IsTheSameUncast) { EXPECT_THAT(Losses("cast_logits_to_fp32=false"), AreNear(Losses(""))); }

TEST(Meanings, TunixWeighsEachPartAlike) {
  const auto backend = MakeCpuBackend(1);
  const auto loss = [&](const std::string& keys, int64_t unscored_part) {
    TrainStep step(WithKeys(keys), *backend);
    StartAtRandom(step);
    PackedRows().Next(step.batch());
    for (int64_t row = unscored_part; row < kRows; row += 2)
      std::ranges::fill(step.batch().scored.Rows(row, row + 1).ints(), 0);
    step.Run(0);
    return step.metrics().at("learning/loss");
  };
  EXPECT_NEAR(loss("gradient_accumulation_steps=2 use_tunix_gradient_accumulation=true", kRows),
              (loss("", 0) + loss("", 1)) / 2, 1e-5);
}

TEST(Meanings, SparsityStartsAndRenewsItsMaskOnSchedule) {
  const std::string keys = "weight_sparsity_n=2 weight_sparsity_m=4 weight_sparsity_start_step=2 opt_type=adamw ";
  EXPECT_THAT(Losses(keys, 1, 2), AreNear(Losses("opt_type=adamw", 1, 2)));

  const auto backend = MakeCpuBackend(1);
  TrainStep step(WithKeys(keys + "weight_sparsity_update_step=3"), *backend);
  StartAtRandom(step);
  PackedRows rows;
  std::vector<int32_t> mask(2 * 48 * 32);
  std::vector<int> renewed;
  for (int i = 0; i < 7; ++i) {
    rows.Next(step.batch());
    step.Run(i);
    const Array now = Assemble(step.state().optimizer).at("sparsity/decoder/layers/mlp/wo/kernel");
    if (!std::ranges::equal(now.ints(), mask)) renewed.push_back(i);
    mask.assign(now.ints().begin(), now.ints().end());
  }
  EXPECT_THAT(renewed, ElementsAre(2, 5));
  EXPECT_EQ(std::ranges::count(mask, 1), std::ssize(mask) / 2);
}

TEST(Meanings, FusedExpertsHaveTheGateFirst) {
  const Config apart = WithKeys(kMixture);
  NamedArrays weights = RandomWeights(apart);
  const std::string name = "decoder/layers/MoeBlock_0/wi";
  weights[name] = Tabulate(kF32, {2, 4, 32, 16}, [&](int64_t i) {
    return weights.at(name + (i % 16 < 8 ? "_0" : "_1")).At(i / 16 * 8 + i % 8);
  });
  const Array tokens = Tabulate(kI32, {1, 9}, [](int64_t i) { return 5 * i; });
  EXPECT_TRUE(Close(DocumentLogits(WithKeys(kMixture + "prefuse_moe_weights=true"), weights, tokens),
                    DocumentLogits(apart, weights, tokens), 1e-5));
}

TEST(Meanings, TheInitScaleIsOnTheVarianceOfRoutersAndExperts) {
  const NamedArrays scaled = RandomWeights(WithKeys(kMixture + "dense_init_scale=4"));
  for (const auto& [name, weight] : RandomWeights(WithKeys(kMixture))) {
    EXPECT_FLOAT_EQ(scaled.at(name).At(0), weight.At(0) * (name.find("MoeBlock") != name.npos ? 2 : 1)) << name;
  }
}

TEST(Meanings, RandomRoutingIsEvenWhateverTheRouterSays) {
  const auto backend = MakeCpuBackend(1);
  const auto load = [&](const std::string& keys) {
    TrainStep step(WithKeys(kMixture + "num_experts_per_tok=1 " + keys), *backend);
    step.Start([](const NamedPieces&) {});  // With zeros, every token would choose the first expert.
    PackedRows().Next(step.batch());
    step.Run(0);
    return step.metrics().at("experts/max_load");
  };
  EXPECT_EQ(load(""), 4);
  EXPECT_LT(load("use_random_routing=true"), 1.4);
}

TEST(Meanings, WavesAreSinesAndThenCosines) {
  const Array waves = ComputeWith({}, {Tabulate(kI32, {1, 2}, [](int64_t i) { return 7 * i; })},
                                  [](Variables&, const Tensors& t) { return Tensors{Waves(t[0], 6, 10000)}; })[0];
  const std::vector<double> angles{7, 0.07, 0.0007};
  for (int i = 0; i < 3; ++i) {
    EXPECT_NEAR(waves.At(6 + i), std::sin(angles[i]), 1e-5);
    EXPECT_NEAR(waves.At(9 + i), std::cos(angles[i]), 1e-5);
  }
}

TEST(Meanings, AcceptanceIsAPercentageThatOnlyEvaluationReports) {
  const Config config = WithKeys(
      "decoder_block=deepseek attention_type=mla head_dim=128 base_num_query_heads=8 kv_lora_rank=8 "
      "qk_nope_head_dim=4 qk_rope_head_dim=4 v_head_dim=4 first_num_dense_layers=2 mtp_num_layers=2 "
      "mtp_eval_target_module=2");
  const auto backend = MakeCpuBackend(1);
  TrainStep step(config, *backend);
  const auto rate = [&] {
    PackedRows rows;
    return Evaluator(config, *backend)
        .Run(step.weight_buffers(), rows, [](int64_t done) { return done < 2; })
        .at("eval/avg_mtp_acceptance_rate_percent");
  };
  step.Start([](const NamedPieces&) {});  // With zeros, both always pick the first token.
  EXPECT_NEAR(rate(), 100, 1e-3);
  StartAtRandom(step);
  EXPECT_LT(rate(), 20);
  step.Run(0);
  EXPECT_FALSE(step.metrics().contains("learning/mtp_acceptance_rate_percent"));
}

TEST(Meanings, AQuestionFormatFillsItsTemplates) {
  const TempFolder folder;
  const auto messages = [&](const std::string& file, const std::string& answer) {
    Config config;
    config.formatting_func_kwargs = {"template_path=" + folder.Write("t.json", file).string()};
    const nlohmann::json record{{"question", " Why? "}, {"answer", answer}};
    const auto made = nlohmann::json::parse(QuestionFormat(config).Apply(record.dump()))["messages"];
    return Strings{made[0]["content"], made[1]["content"]};
  };
  const std::string all =
      R"({"PROMPT_TEMPLATE": "{{Q}} {question}", "COMPLETION_TEMPLATE": "<{reasoning}>{answer}", "REASONING_ANSWER_SEPARATOR": "####"})";
  EXPECT_THAT(messages(all, "So\n#### 3"), ElementsAre("{Q} Why?", "<So>3"));
  EXPECT_THAT(messages("\xef\xbb\xbf" + all + "\r\n", " 3"), ElementsAre("{Q} Why?", " 3"));
  EXPECT_THAT(messages(R"({"COMPLETION_TEMPLATE": "={answer}"})", " 3"), ElementsAre(" Why? ", "=3"));
  for (const auto& [file, fault] :
       std::map<std::string, std::string>{{"[]", "has neither"},
                                          {R"({"PROMPT_TEMPLATE": "Q"})", "leaves out {question}"},
                                          {R"({"PROMPT_TEMPLATE": 1})", "must be a text"},
                                          {R"({"COMPLETION_TEMPLATE": "{reasoning}"})", "stands for nothing"}}) {
    EXPECT_THAT(ErrorOf([&] { messages(file, "3"); }), AllOf(HasSubstr("t.json"), HasSubstr(fault)));
  }
}

using GatedData = HubTest;

TEST_F(GatedData, OpensWithTheTokenOfTheConfig) {
  hub_.commits[kFirst] = {{"train.jsonl", "{\"text\": \"a\"}\n"}};
  hub_.gate = "hf_secret";
  const auto fault = [](const std::string& key) {
    return ErrorOf(
        [&] { FindSources(LoadConfig("train", Strings{"hf_path=owner/model", key}), DataUse::kTraining, false); });
  };
  EXPECT_NE(fault("hf_access_token=hf_wrong"), "(no error)");
  EXPECT_EQ(fault("hf_access_token=hf_secret"), "(no error)");
}

class Commands : public Program {
 protected:
  Outcome Run(const std::string& keys) const {
    return Shell("weft train my.yml dataset_type=synthetic vocab_size=64 per_device_batch_size=2 steps=2 " + keys);
  }
};

TEST_F(Commands, CheckDerivedValuesOnceTheDevicesAndTheModelAreKnown) {
  EXPECT_THAT(Run("devices=2 global_batch_size_to_train_on=2"),
              Exits(2, "make it 4 on 2 devices", "set per_device_batch_size"));
  ASSERT_THAT(Run("devices=2 global_batch_size_to_train_on=4 num_target_devices=2 sharding_tolerance=1"), Exits(0));
  EXPECT_THAT(Read("out/train/config.yml"), HasSubstr("\nglobal_batch_size_to_train_on: 4\n"));
  EXPECT_THAT(Shell("weft train out/train/config.yml devices=1 steps=3"), Exits(0, "Resuming"));
  EXPECT_THAT(Shell("weft export out/train x load_parameters_path=out/train emb_dim=64"), Exits(2, "make it 32"));
  EXPECT_THAT(Shell("weft config num_target_devices=8").out, HasSubstr("\nglobal_batch_size_to_load: 96\n"));
  EXPECT_THAT(Shell("weft config num_target_devices=8 global_batch_size_to_load=12"), Exits(2, "make it 96"));
  EXPECT_THAT(Run("run_name=b load_parameters_path=out/train source_checkpoint_layout=safetensors"),
              Exits(2, "has no config.json"));
}

TEST_F(Commands, StopAtAnInfiniteLossAndAtNanByTheirOwnKeys) {
  const std::string infinite = "enable_checkpointing=false steps=1 z_loss_multiplier=1e38 ";
  EXPECT_THAT(Run(infinite + "abort_on_nan_loss=false"), Exits(1, "the loss is infinite"));
  EXPECT_THAT(Run(infinite + "abort_on_inf_loss=false"), Exits(0));
  EXPECT_THAT(Run(infinite + "abort_on_inf_loss=false steps=2"), Exits(1, "the loss is NaN"));
  EXPECT_THAT(Run(infinite + "abort_on_inf_loss=false steps=2 abort_on_nan_loss=false"), Exits(0));
}

TEST_F(Commands, ResumeWithTheMaskOfSparsity) {
  const std::string keys =
      "weight_sparsity_n=2 weight_sparsity_m=4 weight_sparsity_update_step=4 learning_rate_schedule_steps=5 "
      "learning_rate=0.3 ";
  ASSERT_THAT(Run(keys + "run_name=a steps=5"), Exits(0));
  ASSERT_THAT(Run(keys + "run_name=b"), Exits(0));
  ASSERT_THAT(Run(keys + "run_name=b steps=5"), Exits(0, "Resuming"));
  ExpectSameRun("out/a", "out/b", 4);
}

TEST_F(Commands, ExportToEachOfOrbaxsStorages) {
  const std::string source = Fixture("eval/tiny");
  std::set<std::string> weights;
  for (const std::string ocdbt : {"true", "false"}) {
    for (const std::string zarr3 : {"true", "false"}) {
      ASSERT_THAT(Shell(fmt::format("rm -rf a b && weft export {} a --format orbax checkpoint_storage_use_ocdbt={} "
                                    "checkpoint_storage_use_zarr3={} && weft export a b $(cat a/keys.txt)",
                                    source, ocdbt, zarr3)),
                  Exits(0));
      EXPECT_EQ(Exists("a/items/manifest.ocdbt"), ocdbt == "true");
      weights.insert(Read("b/model.safetensors"));
    }
  }
  EXPECT_EQ(weights.size(), 1);
}

TEST_F(Commands, GiveXlaTheirPrecision) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const std::string keys = fmt::format(
      "pjrt_plugin='{}' jax_cache_dir= compile_xla_flags='{}' dump_hlo=true dump_hlo_local_dir=hlo "
      "dtype=float32 base_num_decoder_layers=1 matmul_precision=high",
      CpuPlugin().string(), kQuickXlaFlags);
  ASSERT_THAT(Run(keys), Exits(0));
  EXPECT_THAT(Shell("cat hlo/*.mlir | grep -ow 'HIGH[A-Z]*' | sort -u").out, HasSubstr("HIGH\n"));
}

}  // namespace
}  // namespace weft
