// What the recorded runs of MaxText cannot show about routing.

#include "support/deepseek.h"
#include "support/files.h"
#include "train/meshes.h"

namespace weft {
namespace {

using testing::HasSubstr;

Config Sparse(Strings changes = {}) {
  changes.insert(changes.begin(), {"decoder_block=mixtral", "num_experts=4", "num_experts_per_tok=2",
                                   "base_moe_mlp_dim=8", "base_num_decoder_layers=2"});
  return MeshConfig(1, changes);
}

// Of one step, on rows that `change` may edit. Routers of zeros send every token to the first experts.
Metrics FirstStep(const Config& config, bool flat_routers, const std::function<void(Batch&)>& change) {
  const auto backend = MakeCpuBackend(1);
  TrainStep step(config, *backend);
  step.Start([&](const NamedPieces& weights) {
    InitializeWeights(step.weights(), 0, weights);
    if (flat_routers) std::ranges::fill(Assemble(weights.at("decoder/layers/MoeBlock_0/gate/kernel")).floats(), 0);
  });
  PackedRows().Next(step.batch());
  change(step.batch());
  step.Run(0);
  return step.metrics();
}

TEST(Experts, PaddingTakesNoRoomAndCountsInNothing) {
  const Config config = Sparse({"capacity_factor=0.5", "load_balance_loss_weight=0.5"});
  const auto padded_with = [&](int32_t token) {
    return FirstStep(config, false, [&](Batch& batch) {
      for (int64_t i = 0; i < batch.inputs.count(); ++i) {
        if (i % config.max_target_length < 6) batch.segments.ints()[i] = batch.scored.ints()[i] = 0;
        if (batch.segments.ints()[i] == 0) batch.inputs.ints()[i] = token;
      }
    });
  };
  const Metrics metrics = padded_with(3);
  EXPECT_GT(metrics.at("experts/dropped"), 0.05);
  for (const auto& [name, value] : padded_with(40)) EXPECT_NEAR(metrics.at(name), value, 1e-6 * value) << name;
}

TEST(Experts, TheMetricsDescribeARouterThatCollapsed) {
  const Metrics metrics = FirstStep(Sparse({"num_experts=8", "capacity_factor=1", "load_balance_loss_weight=0.5"}),
                                    true, [](Batch& batch) { std::ranges::fill(batch.segments.ints(), 1); });
  EXPECT_EQ(metrics.at("experts/max_load"), 4);
  EXPECT_EQ(metrics.at("experts/idle"), 6);
  EXPECT_EQ(metrics.at("experts/dropped"), 0.75);
  EXPECT_NEAR(metrics.at("learning/moe_lb_loss"), 0.5, 1e-6);  // Its probabilities are still even.
  EXPECT_NEAR(metrics.at("learning/loss"), metrics.at("learning/lm_loss") + 0.5, 1e-5);
}

TEST(Experts, AnEvaluationLeavesTheBalanceLossOut) {
  const auto backend = MakeCpuBackend(1);
  TrainStep step(Sparse(), *backend);
  StartAtRandom(step);
  EXPECT_EQ(EvalLoss(Sparse({"load_balance_loss_weight=1"}), *backend, step), EvalLoss(Sparse(), *backend, step));
}

TEST(Experts, SettingsThatCannotWorkAreNamed) {
  for (const auto& [changes, named] : std::vector<std::pair<Strings, std::string>>{
           {{"decoder_block=llama2"}, "num_experts=4 would have no effect with decoder_block=llama2"},
           {{"num_experts=1"}, "needs num_experts above 1"},
           {{"num_experts_per_tok=5"}, "num_experts_per_tok must not be above"},
           {{"base_moe_mlp_dim=-1"}, "need a base_moe_mlp_dim"},
           {{"mlp_activations=[gelu]"}, "two mlp_activations"},
           {{"shared_experts=1"}, "shared_experts=1 would have no effect"},
           {kLatent + Strings{"routed_bias=false", "routed_bias_update_rate=0.1"}, "without routed_bias"},
           {kLatent + Strings{"n_routing_groups=3", "topk_routing_group=1"}, "must divide num_experts"},
           {kLatent + Strings{"n_routing_groups=2"}, "topk_routing_group must"},
           {kLatent + Strings{"first_num_dense_layers=4"}, "above the number of layers"}}) {
    EXPECT_THAT(ErrorOf([&] { ModelWeights(Sparse(changes)); }), HasSubstr(named));
  }
}

}  // namespace
}  // namespace weft
