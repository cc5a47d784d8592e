// What the families can do that transformers' models cannot check.

#include <algorithm>

#include "pretrained/models.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/models/parts.h"
#include "weft/train/objective.h"
#include "weft/train/step.h"

namespace weft {
namespace {

using testing::HasSubstr;

Array Part(const Array& row, int64_t begin, int64_t end) {
  return Compute({row}, [&](const Tensors& t) { return Tensors{Slice(t[0], 1, begin, end)}; })[0];
}

TEST(Families, RefuseKeysThatTheyWouldIgnoreOrLack) {
  for (const auto& [changes, named] : std::vector<std::pair<Strings, std::string>>{
           {{"use_qk_norm=true"}, "use_qk_norm=true would have no effect with decoder_block=llama2"},
           {{"sliding_window_size=4"}, "without attention_type=local_sliding"},
           {{"attention_type=chunk"}, "needs a chunk_attn_window_size"},
           {{"rope_factor=2"}, "without rope_type=yarn"},
           {{"rope_type=llama3.1", "rope_linear_scaling_factor=2"}, "rope_linear_scaling_factor"},
           {{"partial_rotary_factor=0.5"}, "must be even"},
           {{"final_logits_soft_cap=3"}, "without logits_via_embedding"},
           {{"decoder_block=gemma3"}, "need a sliding_window_size"},
           {{"decoder_block=gemma2", "sliding_window_size=4", "query_pre_attn_scalar=3"}, "query_pre_attn_scalar"},
           {{"decoder_block=olmo3", "sliding_window_size=4"}, "inhomogeneous_layer_cycle_interval=4"},
           {{"moba_topk=2"}, "without moba"},
           {{"moba=true", "attention_type=chunk", "chunk_attn_window_size=4"}, "needs attention_type=global"},
           {{"decoder_block=gemma4", "sliding_window_size=4", "global_num_kv_heads=3"}, "global_num_kv_heads"},
           {{"decoder_block=gemma4_small", "sliding_window_size=4"}, "whole cycles of 6"},
           {{"decoder_block=llama4", "num_experts=2", "base_moe_mlp_dim=4", "chunk_attn_window_size=4",
             "nope_layer_interval=2", "interleave_moe_layer_step=3"},
            "a multiple of 6"},
           {{"decoder_block=gpt3"}, "base_num_kv_heads"},
           {{"decoder_block=gpt3", "base_num_kv_heads=4", "rope_max_timescale=5"}, "rope_max_timescale"}}) {
    EXPECT_THAT(ErrorOf([&] { ModelWeights(TinyConfig(changes)); }), HasSubstr(named));
  }
}

TEST(Families, RefuseLengthsPastTheTableOfPositions) {
  const Config config = TinyConfig({"trainable_position_size=69"});
  EXPECT_THAT(ErrorOf([&] { TrainStep(config, *MakeCpuBackend(1)); }), HasSubstr("trainable_position_size"));
  EXPECT_THAT(ErrorOf([&] { Decoder(config, RandomWeights(config), 70); }), HasSubstr("trainable_position_size"));
  EXPECT_NO_THROW(Decoder(config, RandomWeights(config), 69));
}

TEST(Families, AChunkGivesTheLogitsThatItGivesAlone) {
  const Config config = TinyConfig({"attention_type=chunk", "chunk_attn_window_size=5"});
  const NamedArrays weights = RandomWeights(config);
  const Array tokens = Ids({1, 14}, 1, 53);
  EXPECT_TRUE(Close(Part(DocumentLogits(config, weights, tokens), 5, 10),
                    DocumentLogits(TinyConfig(), weights, Part(tokens, 5, 10)), 1e-4));
  ExpectCacheAgrees(config, weights, tokens);
}

TEST(Families, APackedDocumentGivesTheLogitsThatItGivesAlone) {
  for (const Strings& changes :
       {Strings{"attention_type=chunk", "chunk_attn_window_size=5"},
        Strings{"attention_type=local_sliding", "sliding_window_size=5"},
        Strings{"moba=true", "moba_chunk_size=2", "moba_topk=3"}, Strings{"trainable_position_size=20"}}) {
    const Config config = TinyConfig(changes);
    const NamedArrays weights = RandomWeights(config);
    const Array tokens = Ids({1, 16}, 1, 53);
    const Array packed =
        RowLogits(config, weights, tokens, Tabulate(kI32, {1, 16}, [](int64_t i) { return i < 3 ? i : i - 3; }),
                  Tabulate(kI32, {1, 16}, [](int64_t i) { return i < 3 ? 1 : 2; }));
    EXPECT_TRUE(Close(Part(packed, 3, 16), DocumentLogits(config, weights, Part(tokens, 3, 16)), 1e-4)) << changes[0];
  }
}

TEST(Families, PartialRotationTurnsOnlyTheStartOfAHead) {
  const Config config = TinyConfig({"head_dim=8", "partial_rotary_factor=0.5", "rope_max_timescale=100"});
  const Array ones = Tabulate(kF32, {1, 1, 1, 8}, [](int64_t) { return 1; });
  const Array rotated = Compute({ones, Tabulate(kI32, {1, 1}, [](int64_t) { return 2; })}, [&](const Tensors& t) {
    return Tensors{Rope(t[0], Rotary(t[1], RotaryOf(config)))};
  })[0];
  const std::vector<double> expected{std::cos(2) - std::sin(2),
                                     std::cos(0.2) - std::sin(0.2),
                                     std::cos(2) + std::sin(2),
                                     std::cos(0.2) + std::sin(0.2),
                                     1,
                                     1,
                                     1,
                                     1};
  EXPECT_THAT(Values(rotated), testing::Pointwise(testing::DoubleNear(1e-6), expected));
}

TEST(Dropout, KeepsTheMeanAndDiffersByLayerAndPlace) {
  constexpr int64_t kWidth = 20000;
  const Array ones = Tabulate(kF32, {1, 2, kWidth}, [](int64_t) { return 1; });
  const Array dropped = ComputeWith({}, {ones, Array(kI32, {})}, [](Variables& variables, const Tensors& t) {
    const Pass pass{.dropout_rate = 0.2, .dropout_key = t[1]};
    return Tensors{Scope(variables).Repeat(2, {}, t[0], [&](const Scope& layer, const Tensor& x) {
      return pass.Dropout(layer / "a", pass.Dropout(layer / "b", x));
    })};
  })[0];
  const double survives = std::pow(0.8, 4);  // Only if the four masks are independent.
  const std::vector<double> values = Values(Part(dropped, 0, 1));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(values, 0)) / kWidth, 1 - survives, 0.015);
  EXPECT_NEAR(std::ranges::max(values), 1 / survives, 1e-5);
  EXPECT_EQ(Values(Part(dropped, 1, 2)), values);
}

// Of a step whose rows are all the same, from fresh weights.
Metrics StepMetrics(Strings changes, int64_t number) {
  changes.insert(changes.begin(), {"dropout_rate=0.3", "per_device_batch_size=1", "max_target_length=12"});
  const auto backend = MakeCpuBackend(1);
  TrainStep step(TinyConfig(changes), *backend);
  step.Start([&](const NamedPieces& weights) { InitializeWeights(step.weights(), 0, weights); });
  for (int64_t i = 0; i < step.batch().inputs.count(); ++i) {
    for (const Array& column : {step.batch().inputs, step.batch().positions})
      column.Set(i, static_cast<double>(i % 12));
    step.batch().scored.Set(i, 1);
  }
  step.Run(number);
  return step.metrics();
}

TEST(Dropout, FollowsTheSeedTheStepAndTheMicroBatchAndNothingElse) {
  const auto loss = [](const Strings& changes, int64_t step = 3) {
    return StepMetrics(changes, step).at("learning/loss");
  };
  EXPECT_EQ(StepMetrics({"remat_policy=none"}, 3), StepMetrics({"remat_policy=full"}, 3));
  EXPECT_NE(loss({}, 4), loss({}));
  EXPECT_NE(loss({"init_weights_seed=1"}), loss({}));
  EXPECT_GT(std::abs(loss({"gradient_accumulation_steps=2"}) - loss({"gradient_accumulation_steps=3"})), 1e-3);
  EXPECT_EQ(loss({"enable_dropout=false"}), loss({"dropout_rate=0"}));
}

TEST(Dropout, IsOffInEvaluation) {
  const auto loss = [](const Config& config) {
    const Array ids = Ids({1, 9}, 1, 2);
    return ComputeWith(RandomWeights(config), Arrays(5, ids),
                       [&](Variables& variables, const Tensors& batch) {
                         return Tensors{TraceLoss(config, variables, batch).loss};
                       })[0]
        .At(0);
  };
  EXPECT_EQ(loss(TinyConfig({"dropout_rate=0.5"})), loss(TinyConfig()));
}

}  // namespace
}  // namespace weft
