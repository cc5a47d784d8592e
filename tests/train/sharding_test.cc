// However a run is laid over devices, it gives the one-device run's numbers.

#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "support/deepseek.h"
#include "support/mpirun.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/sharding/mesh_config.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Strings SplitAtSpaces(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

struct Outcome {
  std::vector<Metrics> steps;
  NamedPieces weights;
  double eval_loss;
};

Outcome FiveSteps(const Config& config, Backend& backend) {
  TrainStep step(config, backend);
  StartAtRandom(step);
  Outcome outcome;
  PackedRows rows;
  for (int i = 0; i < 5; ++i) {
    rows.Next(step.batch());
    step.Run(i);
    outcome.steps.push_back(step.metrics());
  }
  outcome.weights = step.state().weights;
  outcome.eval_loss = EvalLoss(config, backend, step);
  return outcome;
}

struct Case {
  int devices;
  std::string mesh;
  std::string model;  // What the one-device run has too.
  int64_t rows = kRows;
};

void ExpectOneDevicesNumbers(const Case& c, Backend& backend) {
  SCOPED_TRACE(fmt::format("{} devices, {} rows: {} {}", c.devices, c.rows, c.mesh, c.model));
  Config config = MeshConfig(c.devices, SplitAtSpaces(c.mesh + " " + c.model), c.rows);
  config.eval_per_device_batch_size = static_cast<double>(c.rows) / c.devices;
  static std::map<std::pair<std::string, int64_t>, Outcome> references;
  Outcome& expected = references[{c.model, c.rows}];
  if (expected.steps.empty()) expected = FiveSteps(MeshConfig(1, SplitAtSpaces(c.model), c.rows), *MakeCpuBackend(1));

  Outcome actual;
  ASSERT_NO_THROW(actual = FiveSteps(config, backend));
  for (size_t i = 0; i < expected.steps.size(); ++i) {
    for (const auto& [name, value] : expected.steps[i]) {
      ASSERT_NEAR(actual.steps[i].at(name), value, 1e-4 * value) << name << " at step " << i;
    }
  }
  EXPECT_NEAR(actual.eval_loss, expected.eval_loss, 1e-4 * expected.eval_loss);
  NamedArrays weights = Assemble(actual.weights);
  if (cluster::Size() > 1) {  // Each rank answers for its own pieces.
    for (auto& [name, array] : weights) {
      array = Assemble(expected.weights.at(name)).As(kF32);
      for (const Piece& piece : actual.weights.at(name).local) CopyOverlap(piece, Whole(array).local[0]);
    }
  }
  const NamedArrays changes = Change(config, weights);
  for (const auto& [name, change] : Change(config, Assemble(expected.weights))) {
    if (name.ends_with("key/bias")) continue;  // A softmax all but ignores it, so its gradient is mostly rounding.
    if (BlendsStreams(name)) continue;
    EXPECT_TRUE(Close(changes.at(name), change, 1e-4)) << name;
  }
}

void ExpectOneDevicesNumbers(const Case& c) { ExpectOneDevicesNumbers(c, *MakeCpuBackend(1, c.devices)); }

constexpr const char* kAdam = "opt_type=adamw learning_rate=0.01 adam_eps=0.001";

constexpr const char* kMuon = "opt_type=muon learning_rate=0.01 adam_eps=0.001";

std::vector<Case> EachStrategy() {
  return {{8, "ici_data_parallelism=8"},
          {8, "ici_fsdp_parallelism=8"},
          {8, "ici_fsdp_transpose_parallelism=4"},
          {8, "ici_data_parallelism=4 shard_optimizer_over_data=true gradient_accumulation_steps=2", kAdam},
          {8, "ici_tensor_parallelism=4"},
          {8, "ici_tensor_sequence_parallelism=4"},
          {8, "ici_context_parallelism=4"},
          {8, "ici_context_parallelism=4 context_parallel_strategy=ring"},
          {8, "ici_pipeline_parallelism=4 num_pipeline_microbatches=8"},
          {8, "ici_pipeline_parallelism=2 ici_tensor_parallelism=2 num_pipeline_repeats=2"}};
}

TEST(Sharding, EachStrategy) {
  for (const Case& c : EachStrategy()) ExpectOneDevicesNumbers(c);
}

TEST(Sharding, EachStrategyThroughPjrt) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const auto backend = OpenCpuPlugin(8);
  ExpectOneDevicesNumbers(
      {8, "", fmt::format("{} skip_step_on_spikes=true trainable_parameters_mask=[wo,norm]", kMuon)}, *backend);
  for (const Case& c : EachStrategy()) ExpectOneDevicesNumbers(c, *backend);
}

TEST(Sharding, TheSpeedrunWithItsCurriculum) {
  for (Case c : EachStrategy()) {
    c.model +=
        " decoder_block=speedrun base_num_decoder_layers=8 value_embeddings=true bigram_embeddings=96 "
        "use_qk_norm=true mlp_activations=[squared_relu] "
        "target_length_schedule=[8,32] window_warmup_start=3 steps=6 "
        "normalization_layer_epsilon=1";  // Or norms would undo the gains, whose gradients would be mostly rounding.
    if (c.mesh.starts_with("ici_pipeline")) {
      EXPECT_THAT([&] { Strategy{MeshConfig(c.devices, SplitAtSpaces(c.mesh + " " + c.model))}; },
                  ThrowsMessage<DoesNotDivide>(HasSubstr("a pipeline cannot do")));
      c.model += " value_embeddings=false";
    }
    ExpectOneDevicesNumbers(c);
  }
}

TEST(Sharding, ChosenBlocksSinksAndSharedKeys) {
  const std::string experts = " num_experts=4 num_experts_per_tok=2 base_moe_mlp_dim=8 ";
  const std::string pairs = " inhomogeneous_layer_cycle_interval=2 normalization_layer_epsilon=1 ";
  const Strings models{
      "moba=true moba_chunk_size=3 moba_topk=2 base_num_decoder_layers=2",
      "decoder_block=gpt_oss sliding_window_size=5 attention_sink=true mlp_bias=true routed_bias=true "
      "mlp_activations=[sigmoid,linear] mlp_activations_limit=1" +
          experts + pairs,
      "decoder_block=llama4 chunk_attn_window_size=5 nope_layer_interval=2 interleave_moe_layer_step=2 "
      "shared_experts=1 temperature_tuning=true temperature_tuning_floor_scale=3" +
          experts + pairs,
      "decoder_block=gemma4 sliding_window_size=5 global_num_kv_heads=2 share_kv_projections=true shared_experts=1" +
          experts + pairs,
      "decoder_block=gemma4_small sliding_window_size=5 base_num_decoder_layers=6 num_kv_shared_layers=2 "
      "hidden_size_per_layer_input=4 vocab_size_per_layer_input=64 use_post_attn_norm=true use_post_ffw_norm=true" +
          pairs};
  for (const std::string& model : models) {
    ExpectOneDevicesNumbers(
        {8, "ici_tensor_parallelism=2 ici_context_parallelism=2 context_parallel_strategy=ring", model});
  }
}

TEST(Sharding, DeepSeeksLossesAndClip) {
  const Strings latent =
      kLatent + kIndexer + kTaught + Strings{"mtp_num_layers=1 use_qk_clip=true qk_clip_threshold=3"};
  for (const Strings& keys : {latent, kCompressed + kTaught}) {
    const std::string model =
        fmt::format("{} normalization_layer_epsilon=1 sharding_tolerance=1", fmt::join(keys, " "));
    ExpectOneDevicesNumbers({8, "ici_tensor_parallelism=2 ici_context_parallelism=2", model});
    ExpectOneDevicesNumbers({4, "ici_expert_parallelism=2 gradient_accumulation_steps=2", model});
  }
}

// Their losses, loads and dropped tokens are among the metrics that must agree.
TEST(Sharding, ExpertsAndTheirSideOutputs) {
  const std::string experts = " num_experts=4 num_experts_per_tok=2 base_moe_mlp_dim=8 load_balance_loss_weight=0.3";
  for (const char* mesh : {"ici_data_parallelism=2 ici_tensor_sequence_parallelism=2 gradient_accumulation_steps=2",
                           "ici_context_parallelism=2", "ici_pipeline_parallelism=2 num_pipeline_repeats=2"}) {
    ExpectOneDevicesNumbers({4, mesh, "decoder_block=mixtral capacity_factor=1" + experts});
  }
  const std::string biased = fmt::format("{} routed_bias_update_rate=0.05{}", fmt::join(kLatent, " "), experts);
  ExpectOneDevicesNumbers(
      {4, "ici_context_parallelism=2 ici_expert_parallelism=2 gradient_accumulation_steps=2", biased});
}

TEST(Sharding, HyperConnectionsAndEngram) {
  const std::string model =
      fmt::format("{} normalization_layer_epsilon=1 engram_seed=1", fmt::join(kLatent + kEngram, " "));
  ExpectOneDevicesNumbers({8, "ici_tensor_parallelism=2 ici_context_parallelism=2", model});
}

TEST(Sharding, GatedDeltaNet) {
  const std::string sizes =
      " inhomogeneous_layer_cycle_interval=2 gdn_num_key_heads=4 gdn_num_value_heads=8 gdn_key_head_dim=4 "
      "gdn_value_head_dim=6 normalization_layer_epsilon=1";
  const std::string dense = "decoder_block=qwen3_5" + sizes;
  const std::string experts =
      "decoder_block=qwen3_next num_experts=4 base_moe_mlp_dim=8 num_experts_per_tok=2 shared_experts=1" + sizes;
  ExpectOneDevicesNumbers({8, "ici_tensor_parallelism=2 ici_context_parallelism=2", experts});
  ExpectOneDevicesNumbers({8, "ici_tensor_sequence_parallelism=2 ici_pipeline_parallelism=2", dense});
  ExpectOneDevicesNumbers({8, "ici_context_parallelism=8", dense});  // More parts than key heads.
}

TEST(Sharding, OtherSettings) {
  for (const Case& c : std::vector<Case>{
           {2, "ici_context_parallelism=2 context_parallel_load_balance=false"},
           {4, "ici_context_parallelism=4 context_parallel_load_balance=false context_parallel_strategy=ring"},
           {2, "ici_pipeline_parallelism=2 num_layers_per_pipeline_stage=2 remat_policy=none"},
           {4, "ici_autoregressive_parallelism=2"},
           {8, "num_slices=2 dcn_data_parallelism=1 dcn_fsdp_parallelism=2 ici_tensor_parallelism=2"},
           {4, "data_sharding=[data] optimizer_memory_host_offload=true parameter_memory_host_offload=true", kAdam},
           {8, "ici_tensor_parallelism=4", "", 2},  // A quarter of a row a device.
           {8, "ici_data_parallelism=2 ici_tensor_parallelism=2", kMuon},
           {8, "ici_pipeline_parallelism=2 ici_data_parallelism=2 shard_optimizer_over_data=true", kMuon},
           {4, "ici_tensor_parallelism=2", "trainable_parameters_mask=[mlp] skip_step_on_spikes=true"},
           {3, "ici_data_parallelism=3", "", 6}}) {
    ExpectOneDevicesNumbers(c);
  }
}

constexpr const char* kMixture =
    "decoder_block=mixtral num_experts=8 num_experts_per_tok=2 base_moe_mlp_dim=48 load_balance_loss_weight=0.1";

std::vector<Case> ExpertMeshes() {
  return {{4, "ici_expert_parallelism=4", kMixture},
          {8, "ici_expert_parallelism=2 ici_tensor_parallelism=2 remat_policy=none", kMixture},
          {8, "ici_expert_parallelism=2 ici_context_parallelism=2 ici_pipeline_parallelism=2", kMixture},
          {8,
           "ici_expert_parallelism=2 ici_data_parallelism=2 shard_optimizer_over_data=true "
           "gradient_accumulation_steps=2 scan_layers=false",
           kMixture},
          {4, "num_slices=2 dcn_expert_parallelism=2 dcn_data_parallelism=1",
           fmt::format("{} capacity_factor=1", kMixture)},
          {2, "ici_expert_parallelism=2"}};
}

TEST(Sharding, Experts) {
  for (const Case& c : ExpertMeshes()) ExpectOneDevicesNumbers(c);
}

TEST(Sharding, ExpertsThroughPjrt) {
  SKIP_WITHOUT_CPU_PLUGIN();
  ExpectOneDevicesNumbers(ExpertMeshes()[2], *OpenCpuPlugin(8));
}

// A seeded mesh of 2, 4 or 8 devices, with seeded options, for each of these.
const Strings kModels{
    "",
    "decoder_block=default dropout_rate=0.1 logits_via_embedding=true",
    ("decoder_block=gemma2 sliding_window_size=5 attn_logits_soft_cap=2 final_logits_soft_cap=3 "
     "logits_via_embedding=true"),
    "decoder_block=gpt3 base_num_kv_heads=16 trainable_position_size=32 fused_qkv=true mlp_activations=[gelu]",
    ("decoder_block=olmo3 sliding_window_size=7 base_num_decoder_layers=9 inhomogeneous_layer_cycle_interval=4 "
     "normalization_layer_epsilon=4"),  // With the usual one, this model amplifies rounding a thousandfold.
    "fused_qkv=true fused_mlp=true attention_type=chunk chunk_attn_window_size=6",
    kAdam,
    kMixture};

Case RandomCase(uint64_t seed) {
  uint64_t draws = 0;
  const auto pick = [&](const Strings& choices) { return choices[Random(seed).Below(draws++, choices.size())]; };
  Case c{1, "ici_fsdp_parallelism=1", kModels[seed % kModels.size()]};
  std::map<std::string, int> sizes;
  for (const int devices = std::stoi(pick({"4", "8", "8"})); c.devices < devices;) {
    const std::string axis =
        pick({"data", "fsdp", "fsdp_transpose", "tensor", "tensor_sequence", "context", "pipeline", "expert"});
    if (axis == "pipeline" && sizes[axis] == 1) continue;
    c.mesh += fmt::format(" ici_{}_parallelism={}", axis, 1 << ++sizes[axis]);
    c.devices *= 2;
  }
  c.mesh += " context_parallel_strategy=" + pick({"all_gather", "ring"});
  c.mesh += " context_parallel_load_balance=" + pick({"true", "false"});
  c.mesh += " shard_optimizer_over_data=" + pick({"true", "false"});
  c.mesh += " gradient_accumulation_steps=" + pick({"1", "2"});
  c.mesh += " remat_policy=" + pick({"full", "minimal", "none"});
  return c;
}

// WEFT_SEEDS=N makes a longer search.
int Seeds(int usual) {
  const char* given = std::getenv("WEFT_SEEDS");
  return given != nullptr ? std::stoi(given) : usual;
}

TEST(Sharding, RandomCombinations) {
  for (int seed = 0; seed < Seeds(14); ++seed) ExpectOneDevicesNumbers(RandomCase(seed));
}

TEST(Sharding, OnEightRanks) {
  SKIP_WITHOUT_MPIRUN();
  if (RerunOnRanks(8)) return;
  const auto backend = MakeCpuBackend(1);
  for (const Case& c : EachStrategy()) ExpectOneDevicesNumbers(c, *backend);
  for (int seed = 0; seed < Seeds(7); ++seed) {
    if (const Case c = RandomCase(1000 + seed); c.devices == 8) ExpectOneDevicesNumbers(c, *backend);
  }
}

// Rules that make no sense may be slow, but not wrong.
TEST(Sharding, RandomRules) {
  const Strings choices{"", "data", "fsdp", "tensor", "context", "tensor,data", "context,fsdp", "fsdp,tensor"};
  const Strings meshes{"ici_data_parallelism=2 shard_optimizer_over_data=true gradient_accumulation_steps=2",
                       "ici_tensor_parallelism=2", "ici_context_parallelism=2 context_parallel_strategy=ring",
                       "ici_context_parallelism=2", "ici_pipeline_parallelism=2"};
  for (int seed = 0; seed < Seeds(7); ++seed) {
    std::string rules = seed % 5 == 4 ? "[layers,[stage]],[activation_batch,[fsdp]]" : "[layers,[]]";
    for (const AxisRule& rule : DefaultAxisRules()) {
      rules +=
          fmt::format(",[{},[{}]]", rule.logical, choices[Random(seed).Fork(rule.logical).Below(0, choices.size())]);
    }
    const std::string& mesh = meshes[seed % meshes.size()];
    ExpectOneDevicesNumbers({4, fmt::format("{} sharding_tolerance=1 logical_axis_rules=[{}]", mesh, rules),
                             kModels[seed % kModels.size()]});
  }
}

TrainStep Compiled(int devices, const std::string& changes) {
  static std::map<int, std::unique_ptr<Backend>> backends;
  if (!backends[devices]) backends[devices] = MakeCpuBackend(1, devices);
  return {MeshConfig(devices, SplitAtSpaces(changes)), *backends[devices]};
}

TEST(Sharding, StateShrinksWithTheMesh) {
  const auto share = [](const std::string& mesh) {
    return static_cast<double>(Compiled(4, "opt_type=adamw " + mesh).state_bytes()) /
           static_cast<double>(Compiled(1, "opt_type=adamw").state_bytes());
  };
  EXPECT_EQ(share("ici_data_parallelism=4"), 1);
  EXPECT_NEAR(share("ici_data_parallelism=4 shard_optimizer_over_data=true"), (1 + 2 * 0.25) / 3, 0.001);
  EXPECT_NEAR(share("ici_fsdp_parallelism=4"), 0.25, 0.01);
  EXPECT_NEAR(share("ici_tensor_parallelism=4"), 0.25, 0.01);
}

// The elements that each collective of that kind leaves on a device.
void Collect(const Function& function, Collective kind, std::vector<int64_t>& counts) {
  for (const Tensor& value : SortNodes(function.results)) {
    if (const auto* scan = value.node().As<ScanOp>()) Collect(scan->body, kind, counts);
    const auto* op = value.node().As<CollectiveOp>();
    if (op != nullptr && op->kind == kind) counts.push_back(value.count());
  }
}

TEST(Sharding, FsdpGathersOneLayersWeightAtATimeAndScattersGradients) {
  const TrainStep step = Compiled(4, "base_num_decoder_layers=12");
  const auto largest = [&](Collective kind) {
    std::vector<int64_t> counts;
    Collect(step.function(), kind, counts);
    return counts.empty() ? 0 : std::ranges::max(counts);
  };
  EXPECT_EQ(largest(Collective::kAllGather), 32 * 64);
  EXPECT_EQ(largest(Collective::kReduceScatter), 32 * 64 / 4);
  EXPECT_LE(largest(Collective::kAllReduce), 12 * 32);  // The scales of norms.
}

TEST(Sharding, TensorParallelismSumsOnceForEachBlock) {
  std::vector<int64_t> counts;
  Collect(Compiled(4, "ici_tensor_sequence_parallelism=4 remat_policy=none").function(), Collective::kReduceScatter,
          counts);
  EXPECT_EQ(counts.size(), 6);  // The embedding, attention and the MLP; then the gradients of the loss and the blocks.
}

TEST(Sharding, RefusesWhatCannotWork) {
  for (const auto& [changes, message] : std::map<std::string, std::string>{
           {"ici_tensor_parallelism=4 base_num_kv_heads=2", "does not divide by 4 (tensor=4)"},
           {"ici_context_parallelism=4 max_target_length=30", "activation_length of 30"},
           {"ici_pipeline_parallelism=4 base_num_decoder_layers=6", "layers of 6"},
           {"ici_pipeline_parallelism=2 num_pipeline_microbatches=3", "multiple of the 2 stages"},
           {"ici_pipeline_parallelism=2 num_pipeline_repeats=3", "go around 2 times"},
           {"ici_pipeline_parallelism=2 pipeline_parallel_layers=2", "all 4 layers"},
           {"ici_diloco_parallelism=2", "enable_diloco=true"},
           {"sharding_tolerance=0.02 logical_axis_rules=[[embed,[fsdp]]]", "query/kernel"}}) {
    EXPECT_THAT([&] { Compiled(4, changes); }, ThrowsMessage<UsageError>(HasSubstr(message))) << changes;
  }
}

TEST(Sharding, ShowsLogicalAndPhysicalAxes) {
  const Config config = MeshConfig(8, {"ici_tensor_parallelism=2", "ici_context_parallelism=2"});
  EXPECT_THAT(DescribeShardings(config, ModelWeights(config)),
              HasSubstr(" decoder/layers/mlp/wo/kernel\n"
                        "    Shape:     float32[4, 48, 32]\n"
                        "    Logical:   ('layers', 'mlp', 'embed')\n"
                        "    Physical:  (None, 'tensor', ('context', 'fsdp'))"));
}

}  // namespace
}  // namespace weft
