#include "cli/program.h"

#include "support/mpirun.h"
#include "support/pjrt.h"
#include "weft/hardware/plugins.h"
#include "weft/models/family.h"

namespace weft {
namespace {

// The plugin of tests/plugin.
Path TestPlugin() { return CpuPlugin().parent_path() / "test_plugin.so"; }

class Pjrt : public Program {
 protected:
  void SetUp() override { SKIP_WITHOUT_CPU_PLUGIN(); }

  static std::string Through(const Path& plugin = CpuPlugin()) {
    return fmt::format(" pjrt_plugin='{}' jax_cache_dir=cache compile_xla_flags='{}' ", plugin.string(),
                       kQuickXlaFlags);
  }

  static constexpr const char* kSynthetic =
      " my.yml dataset_type=synthetic vocab_size=64 per_device_batch_size=2 steps=3 enable_checkpointing=false ";

  void ExpectCloseRuns(const std::string& run, const std::string& reference, size_t steps) const {
    const auto actual = Records("out/" + run + "/metrics.jsonl");
    const auto expected = Records("out/" + reference + "/metrics.jsonl");
    ASSERT_GE(expected.size(), steps);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      for (const auto& [key, value] : expected[i].items()) {
        const double wanted = value;
        if (key.starts_with("perf/") || key.ends_with("perplexity")) continue;  // The latter follows from the loss.
        EXPECT_NEAR(actual[i].at(key), wanted, 1e-4 * std::abs(wanted)) << key << " in record " << i;
      }
    }
  }
};

// A built-in model of the family, shrunk.
std::string ModelOf(const std::string& block) {
  const std::string delta =
      " inhomogeneous_layer_cycle_interval=2 base_num_decoder_layers=2 gdn_num_key_heads=1 gdn_num_value_heads=2 "
      "gdn_key_head_dim=8 gdn_value_head_dim=8";
  const std::string experts = " num_experts=3 num_experts_per_tok=2 base_moe_mlp_dim=8";
  const std::string gemma4 = " inhomogeneous_layer_cycle_interval=2 sliding_window_size=8 global_head_dim=16";
  const std::map<std::string, std::string> models{
      {"default", "default decoder_block=default"},
      {"llama2", "llama3.1-8b"},
      {"mistral", "mistral-7b moba=true moba_chunk_size=3 moba_topk=2"},
      {"qwen2", "qwen2.5-1.5b"},
      {"qwen3", "qwen3-0.6b"},
      {"mixtral", "mixtral-8x7b capacity_factor=0.8 sparse_matmul=false" + experts},
      {"qwen3_moe", "qwen3-30b-a3b load_balance_loss_weight=0.1" + experts},
      {"qwen3_custom_moe", "qwen3-custom-30b-a3b attention_output_dim=8 moe_expert_input_dim=8" + experts},
      {"envy", "default decoder_block=envy interleave_moe_layer_step=2 inhomogeneous_layer_cycle_interval=2" + experts},
      {"qwen3_next", "qwen3-next-80b-a3b" + experts + delta},
      {"qwen3_5", "qwen3.5-9b" + delta},
      {"gemma", "gemma-2b"},
      {"gemma2", "gemma2-2b sliding_window_size=8 base_num_decoder_layers=1"},
      {"gemma3", "gemma3-4b sliding_window_size=8 base_num_decoder_layers=6"},
      {"gemma4", "gemma4-26b base_num_decoder_layers=2" + experts + gemma4},
      {"gemma4_small",
       "gemma4-e2b base_num_decoder_layers=4 num_kv_shared_layers=2 hidden_size_per_layer_input=4 "
       "vocab_size_per_layer_input=300 normalization_layer_epsilon=1" +  // Or it magnifies rounding.
           gemma4},
      {"gpt_oss", "gpt-oss-20b sliding_window_size=8 base_num_decoder_layers=2 num_experts=5 base_moe_mlp_dim=8"},
      {"llama4",
       "llama4-17b-128e chunk_attn_window_size=8 base_num_decoder_layers=2 inhomogeneous_layer_cycle_interval=2 "
       "nope_layer_interval=2 temperature_tuning_floor_scale=4 num_experts=3 base_moe_mlp_dim=8"},
      {"olmo3", "olmo3-7b sliding_window_size=8 base_num_decoder_layers=4"},
      {"deepseek",
       "deepseek3-tiny base_num_decoder_layers=2 first_num_dense_layers=1 head_dim=128 base_num_query_heads=2 "
       "base_num_kv_heads=2 qk_nope_head_dim=8 qk_rope_head_dim=4 v_head_dim=6 num_experts=4 num_experts_per_tok=2 "
       "use_indexer=true indexer_n_heads=2 indexer_head_dim=8 indexer_topk=5 indexer_sparse_training=true "
       "indexer_loss_scaling_factor=0.1 use_qk_clip=true qk_clip_threshold=5"},
      {"deepseek4",
       "deepseek4-tiny base_num_decoder_layers=2 first_num_hash_layers=1 compress_ratios=[6,4] base_num_kv_heads=1 "
       "base_num_query_heads=2 o_groups=2 head_dim=8 qk_rope_head_dim=4 sliding_window_size=5 indexer_topk=2 "
       "num_experts=4 num_experts_per_tok=2 mhc_expansion_rate=2 sinkhorn_iterations=2"},
      {"speedrun", "default decoder_block=speedrun base_num_decoder_layers=2"},
      {"gpt2", "gpt2 base_num_kv_heads=2"},
      {"gpt3", "gpt3-52k base_num_kv_heads=2"}};
  return "model_name=" + models.at(block);
}

Strings Blocks() {
  Strings blocks;
  for (const Family& family : Families()) blocks.emplace_back(family.block);
  return blocks;
}

class EveryFamily : public Pjrt, public testing::WithParamInterface<std::string> {};

TEST_P(EveryFamily, TrainsResumesEvaluatesAndDecodesAsTheNativeBackEndDoes) {
  const std::string keys = ModelOf(GetParam()) +
                           " override_model_config=true vocab_size=300 dtype=float32 per_device_batch_size=2 "
                           "learning_rate=3e-3 learning_rate_schedule_steps=8 eval_files=valid.txt eval_interval=100 "
                           "eval_steps=2 ";

  // The checkpoint goes from the plugin to the native back end. For one family it also goes to the plugin and back.
  const std::vector<int> legs = GetParam() == "llama2" ? std::vector{2, 4, 6, 8} : std::vector{2, 6};
  for (const int steps : legs) {
    const std::string leg = keys + fmt::format("steps={} ", steps);
    ASSERT_THAT(Train(leg + "run_name=native hardware=cpu"), Exits(0));
    ASSERT_THAT(Train(leg + "run_name=mixed " + (steps == 6 ? "hardware=cpu" : Through())),
                Exits(0, steps == 6 ? "Device: CPU" : "through PJRT", steps > 2 ? "Resuming" : "steps 0 to"));
  }
  ExpectCloseRuns("mixed", "native", legs.back());

  const std::string decode =
      "weft decode out/native prompt='It was' max_new_tokens=12 decode_sampling_strategy=weighted ";
  const Outcome text = Shell(decode + Through());
  EXPECT_THAT(text, Exits(0, "through PJRT"));
  EXPECT_EQ(text.out, Shell(decode + "hardware=cpu").out);
}

INSTANTIATE_TEST_SUITE_P(, EveryFamily, testing::ValuesIn(Blocks()), [](const auto& info) { return info.param; });

TEST_F(Pjrt, EvalScoresAsTheNativeBackEndDoes) {
  const std::string eval = fmt::format("weft eval '{}' valid.txt --json dtype=float32 ", Fixture("eval/tiny").string());
  const Outcome through = Shell(eval + Through() + "compile_xla_flags=''");
  ASSERT_THAT(through, Exits(0, "through PJRT"));
  const auto actual = nlohmann::json::parse(through.out).flatten();
  const auto expected = nlohmann::json::parse(Shell(eval + "hardware=cpu").out).flatten();
  int compared = 0;
  for (const auto& [key, value] : expected.items()) {
    if (!value.is_number_float() || key.find("second") != key.npos) continue;
    EXPECT_NEAR(actual.at(key), value.get<double>(), 1e-4 * std::abs(value.get<double>())) << key;
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

TEST_F(Pjrt, TwoProcessesMeetThroughTheStoreAndTrain) {
  SKIP_WITHOUT_MPIRUN();
  const std::string train = fmt::format("weft train {} dtype=float32 ", kSynthetic);
  ASSERT_THAT(Shell(train + "run_name=one hardware=cpu per_device_batch_size=4"), Exits(0));
  const std::string two = Mpirun(2) + train + "dcn_fsdp_parallelism=2 run_name=two";
  ASSERT_THAT(Shell(two + Through(TestPlugin())), Exits(0, "2 x cpu in 2 slices through PJRT"));
  ExpectCloseRuns("two", "one", 3);
  EXPECT_THAT(Shell(Mpirun(2) + "weft devices" + Through()), Exits(1, "does not span processes"));
  EXPECT_THAT(Shell(Mpirun(1) + "weft devices hardware=cpu : -n 1 weft devices hardware=gpu"),
              Exits(1, "rank 0 would run on cpu and rank 1 on gpu"));
}

TEST_F(Pjrt, AFusedAttentionThatDoesNotCompileGivesWayToTheBlockwiseForm) {
  const std::string train =
      fmt::format("WEFT_TEST_PLUGIN=cuda weft train {}{} dtype=bfloat16 ", kSynthetic, Through(TestPlugin()));
  ASSERT_THAT(Shell(train + "run_name=fallen"), Exits(0, "cuDNN's fused attention cannot be used", "__cudnn$fmha"));
  const Outcome plain = Shell(train + "run_name=plain attention=dot_product");
  EXPECT_THAT(plain.err, Not(HasSubstr("cuDNN")));
  EXPECT_EQ(Records("out/fallen/metrics.jsonl"), Records("out/plain/metrics.jsonl"));
}

TEST_F(Pjrt, ASavedStepServesOnlyItsOwnGraph) {
  const std::string keys = kSynthetic + Through() + "compiled_trainstep_file=step.bin ";
  const Outcome compiled = Shell("weft compile" + keys + "dump_hlo=true dump_hlo_local_dir=dump");
  ASSERT_THAT(compiled, Exits(0, "Saved it to step.bin"));
  EXPECT_THAT(compiled.out, AllOf(HasSubstr("temporary"), HasSubstr("flops")));
  EXPECT_THAT(Shell("ls dump").out, AllOf(HasSubstr(".mlir"), HasSubstr("after_optimizations")));

  const std::string train = "weft train" + keys;
  EXPECT_THAT(Shell(train + "run_name=a"), Exits(0, "Loaded the compiled step"));
  EXPECT_FALSE(Exists("cache"));
  EXPECT_THAT(Shell(train + "run_name=b adam_b1=0.8"), Exits(1, "step.bin was compiled for another graph"));
  EXPECT_THAT(Shell("truncate -s -1 step.bin && " + train + "run_name=c"), Exits(1, "step.bin is damaged"));
  EXPECT_THAT(Shell(train + "run_name=d pjrt_plugin='' hardware=cpu"), Exits(2, "compiled_trainstep_file"));
}

TEST_F(Pjrt, DevicesAreListedAndFaultsNameTheirKey) {
  EXPECT_THAT(Shell("weft devices hardware=cpu").out, HasSubstr("Weft runs on CPU"));
  EXPECT_THAT(Shell("weft devices devices=3" + Through()).out, HasSubstr("3 x cpu through PJRT"));
  EXPECT_THAT(Shell("weft devices pjrt_plugin=absent.so"), Exits(1, "absent.so", "pjrt_plugin"));
  EXPECT_THAT(Shell("weft devices pjrt_plugin=valid.txt"), Exits(1, "valid.txt", "pjrt_plugin"));
  EXPECT_THAT(Shell("WEFT_TEST_PLUGIN=old weft devices" + Through(TestPlugin())), Exits(1, "version 0.40", "0.81"));
  EXPECT_THAT(Shell("CUDA_VISIBLE_DEVICES= weft devices hardware=gpu"), Exits(1, "no NVIDIA GPU", "hardware=cpu"));
  EXPECT_THAT(Shell("WEFT_PLUGINS=none weft compile compile_topology=v6e-8"), Exits(1, "`make tpu`"));
  EXPECT_THAT(Shell("weft compile hardware=cpu"), Exits(2, "compile_topology"));
  EXPECT_THAT(Shell("weft compile" + (kSynthetic + Through()) + "compile_xla_flags=--xla_none=1"),
              Exits(1, "xla_none", "compile_xla_flags"));
}

constexpr const char* kQuickGpuFlags = "--xla_gpu_enable_triton_gemm=false --xla_gpu_disable_gpuasm_optimizations=true";

// The makers' plugins, with no device and no network.
class Absent : public Program, public testing::WithParamInterface<std::string> {};

TEST_P(Absent, HardwareIsCompiledFor) {
  const std::string platform(FindTopology(GetParam()).chip.platform);
  if (!exists(PluginPath(platform))) GTEST_SKIP() << "`make " << platform << "` has not installed the plugin";
  const std::string offline = Shell("unshare -n true").status == 0 ? "unshare -n" : "unshare -rn";
  if (Shell(offline + " true").status != 0) GTEST_SKIP() << "a network namespace cannot be made here";

  const Outcome outcome = Shell(fmt::format(
      "TPU_SKIP_MDS_QUERY=1 TPU_LOG_DIR=disabled {} weft compile my.yml vocab_size=256 per_device_batch_size=1 "
      "compile_topology={} compile_xla_flags='{}' compiled_trainstep_file=step.bin --json",
      offline, GetParam(), platform == "gpu" ? kQuickGpuFlags : ""));
  ASSERT_THAT(outcome, Exits(0, "8 x ", "fsdp=8"));
  // With no driver, cuDNN must have read the call and have got as far as to load its kernel.
  EXPECT_THAT(outcome.err, testing::AnyOf(Not(HasSubstr("blockwise")), HasSubstr("Cannot load CUDA driver library")));
  const auto figures = nlohmann::json::parse(outcome.out);
  EXPECT_GT(figures.at("temporary_bytes"), 0);
  EXPECT_GT(figures.at("aliased_bytes").get<double>(), 0.5 * figures.at("arguments_bytes").get<double>());
  EXPECT_TRUE(Read("step.bin").starts_with("weft-executable 1 "));
}

INSTANTIATE_TEST_SUITE_P(, Absent, testing::Values("v6e-8", "h100-8"));

}  // namespace
}  // namespace weft
