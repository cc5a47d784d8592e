#include "weft/train/step.h"

#include <atomic>
#include <new>

#include "support/tiny_model.h"
#include "weft/config/keys.h"
#include "weft/config/words.h"
#include "weft/data/synthetic.h"
#include "weft/graph/is.h"
#include "weft/graph/rewrite.h"

namespace {
std::atomic<int64_t> allocations{0};
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* block = operator new(bytes, std::nothrow)) return block;
  throw std::bad_alloc();
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }
void operator delete(void* block, const std::nothrow_t& /*tag*/) noexcept { std::free(block); }

namespace weft {
namespace {

// A step with random weights, on packed rows that score unequal numbers of tokens.
TrainStep Prepared(const Strings& changes) {
  const Config config = TinyConfig(changes);
  static const auto backend = MakeCpuBackend(2);
  TrainStep step(config, *backend);
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), 0, weights); });
  SyntheticBatches(config.vocab_size, 3).Next(step.batch());
  std::ranges::fill(step.batch().scored.ints().first(100), 0);
  return step;
}

int64_t WorkingBytes(const Strings& changes) {
  return TrainStep(TinyConfig(changes), *MakeCpuBackend(1)).executable().working_bytes();
}

TEST(TrainStep, EveryRematPolicyGivesTheSameBits) {
  for (const std::string model :
       {"dtype=float32", "dtype=bfloat16", "logits_via_embedding=true", "decoder_block=default"}) {
    TrainStep full = Prepared({model, "remat_policy=full"});
    for (const int64_t i : {0, 1}) full.Run(i);
    for (const std::string policy :
         {"none", "minimal", "minimal_with_context", "save_qkv_proj", "save_dot_except_mlp"}) {
      TrainStep other = Prepared({model, "remat_policy=" + policy});
      for (const int64_t i : {0, 1}) other.Run(i);
      EXPECT_EQ(other.metrics(), full.metrics());
      for (const auto& [name, moment] : Assemble(full.state().optimizer)) {
        EXPECT_TRUE(SameBits(Assemble(other.state().optimizer).at(name), moment))
            << model << ' ' << policy << ' ' << name;
      }
    }
  }
}

TEST(TrainStep, EveryNamedPolicyAndCustomGiveTheSameMetrics) {
  const auto metrics = [](const std::string& policy) {
    TrainStep step =
        Prepared({"fused_qkv=true", "base_num_kv_heads=4", "max_target_length=32", "remat_policy=" + policy,
                  "decoder_layer_input=offload", "qkv_proj=device", "mlpwi_1=offload", "context=device"});
    for (const int64_t i : {0, 1}) step.Run(i);
    return step.metrics();
  };
  const Metrics full = metrics("full");
  for (const std::string_view policy : Words(FindKey("remat_policy")->rule.choices)) {
    EXPECT_EQ(metrics(std::string(policy)), full) << policy;
  }
}

// The values that the forward pass stacks for the backward pass: their width for a token, and how many are offloaded.
std::pair<int64_t, size_t> Kept(Strings changes) {
  changes.emplace_back("base_num_decoder_layers=7");
  const TrainStep step(TinyConfig(changes), *MakeCpuBackend(1));
  const Tensors nodes = SortNodes(step.function().results);
  const Node& forward = std::ranges::find_if(nodes, [](const Tensor& t) { return Is<ScanOp>(t.node()); })->node();
  int64_t elements = 0;
  for (const Type& stack : std::span(forward.types).subspan(1)) elements += stack.count();
  return {elements / (int64_t{7} * 4 * 70), forward.As<ScanOp>()->offloaded.size()};
}

TEST(TrainStep, EachPolicyKeepsWhatItNames) {
  constexpr int64_t kWidth = 24, kQkv = 24 + 12 + 12, kContext = 24 + 4, kMlp = 2 * 40;
  const auto kept = [](const std::string& policy) { return Kept({"remat_policy=" + policy}); };
  using Pair = std::pair<int64_t, size_t>;
  EXPECT_EQ(kept("full"), Pair(kWidth, 0));
  EXPECT_EQ(kept("save_out_proj"), Pair(2 * kWidth, 0));
  EXPECT_EQ(kept("save_qkv_proj"), Pair(kWidth + kQkv, 0));
  EXPECT_EQ(kept("qkv_proj_offloaded"), Pair(kWidth + kQkv, 3));
  EXPECT_EQ(kept("save_dot_except_mlp"), Pair(2 * kWidth + kQkv, 0));
  EXPECT_EQ(kept("save_dot_with_context_except_mlp"), Pair(2 * kWidth + kQkv + kContext, 0));
  EXPECT_EQ(kept("minimal"), Pair(2 * kWidth + kQkv + kMlp, 0));  // No gradient reads mlpwo.
  EXPECT_EQ(kept("minimal_offloaded"), Pair(2 * kWidth + kQkv + kMlp, 6));
  EXPECT_EQ(kept("minimal_with_context"), Pair(2 * kWidth + kQkv + kMlp + kContext, 0));
  EXPECT_EQ(Kept({"remat_policy=custom", "decoder_layer_input=offload", "mlpwi_0=device"}), Pair(kWidth + 40, 1));
  EXPECT_EQ(Kept({"remat_policy=custom", "fused_qkv=true", "qkv_proj=offload"}), Pair(kWidth + kQkv, 1));
}

TEST(TrainStep, RematTradesMemory) {
  const auto bytes = [](const std::string& policy) {
    return WorkingBytes({"remat_policy=" + policy, "base_num_decoder_layers=24", "max_target_length=2048"});
  };
  EXPECT_LT(2 * bytes("full"), bytes("minimal"));
  EXPECT_LT(bytes("minimal"), bytes("none"));
}

TEST(TrainStep, NeitherLogitsNorScoresAreEverWhole) {
  constexpr int64_t kWhole = int64_t{16384} * 16384 * 4;
  EXPECT_LT(WorkingBytes({"per_device_batch_size=1", "max_target_length=16384", "vocab_size=16384"}), kWhole / 8);
}

TEST(TrainStep, TenTimesTheLengthTakesAtMostTenTimesTheMemory) {
  for (const std::string policy : {"none", "minimal_with_context", "full"}) {
    const auto bytes = [&](int length) {
      return WorkingBytes({"remat_policy=" + policy, fmt::format("max_target_length={}", length)});
    };
    // Differences leave out what no length changes, which would hide a term that grows faster.
    const int64_t first = bytes(40'000) - bytes(20'000);
    EXPECT_LE(bytes(400'000) - bytes(200'000), 10.1 * static_cast<double>(first)) << policy;
    EXPECT_LE(bytes(200'000), 10 * bytes(20'000)) << policy;
  }
}

TEST(TrainStep, HasWorkForSixtyFourThreads) {
  const auto backend = MakeCpuBackend(64);
  const Config config = TinyConfig({"base_emb_dim=256", "base_mlp_dim=512", "head_dim=64", "vocab_size=2048",
                                    "base_num_decoder_layers=1", "per_device_batch_size=1", "max_target_length=2048"});
  TrainStep step(config, *backend);
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), 0, weights); });
  SyntheticBatches(config.vocab_size, 0).Next(step.batch());
  step.Run(0);
  int products = 0;
  for (const OpTime& op : step.executable().Profile()) {
    if (op.flops == 0) continue;
    ++products;
    EXPECT_GE(op.tasks, 0.7 * static_cast<double>(op.places)) << op.label;
  }
  EXPECT_GT(products, 8);
}

TEST(TrainStep, HowABatchIsSplitDoesNotMatter) {
  TrainStep whole = Prepared({});
  TrainStep split = Prepared({"per_device_batch_size=1", "gradient_accumulation_steps=4"});
  whole.Run(0);
  split.Run(0);
  EXPECT_EQ(split.metrics().at("learning/total_weights"), 180);
  EXPECT_NEAR(split.metrics().at("learning/loss"), whole.metrics().at("learning/loss"), 1e-5);
  for (const auto& [name, moment] : Assemble(whole.state().optimizer)) {
    EXPECT_TRUE(Close(Assemble(split.state().optimizer).at(name), moment, 1e-5)) << name;
  }
}

TEST(TrainStep, LowPrecisionFollowsFloat32) {
  const auto fall = [](Strings changes) {
    changes.emplace_back("learning_rate=0.01");
    TrainStep step = Prepared(changes);
    for (int64_t i = 0; i < 10; ++i) step.Run(i);
    return step.metrics().at("learning/loss");
  };
  const double exact = fall({});
  EXPECT_LT(exact, 3.5);  // From ln 53 + 1/2.
  EXPECT_NEAR(fall({"dtype=bfloat16"}), exact, 0.05);
  EXPECT_NEAR(fall({"dtype=bfloat16", "weight_dtype=bfloat16", "logits_dot_in_fp32=true"}), exact, 0.1);
  EXPECT_NEAR(fall({"weight_dtype=bfloat16"}), exact, 0.1);
}

TEST(TrainStep, ABatchWithNothingScoredGivesZeros) {
  TrainStep step = Prepared({});
  std::ranges::fill(step.batch().scored.ints(), 0);
  step.Run(0);
  EXPECT_EQ(step.metrics().at("learning/loss"), 0);
  EXPECT_EQ(step.metrics().at("learning/raw_grad_norm"), 0);
  EXPECT_TRUE(std::isfinite(step.metrics().at("learning/param_norm")));
}

TEST(TrainStep, AllocatesNothing) {
  TrainStep step = Prepared({"per_device_batch_size=2", "gradient_accumulation_steps=2", "dtype=bfloat16"});
  step.Run(0);
  const int64_t before = allocations;
  step.Run(1);
  EXPECT_GT(before, 0);
  EXPECT_EQ(allocations, before);
}

TEST(TrainStep, AllocatesNothingOnManyDevices) {
  Config config = TinyConfig({"per_device_batch_size=1", "vocab_size=64", "ici_tensor_parallelism=2"});
  config.device_count = 4;
  const auto backend = MakeCpuBackend(1, 4);
  TrainStep step(config, *backend);
  step.Start([](const NamedPieces&) {});
  step.Run(0);
  const int64_t before = allocations;
  step.Run(1);
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace weft
