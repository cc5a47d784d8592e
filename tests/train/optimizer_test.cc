#include <gmock/gmock.h>

#include "support/maxtext.h"
#include "train/meshes.h"
#include "weft/graph/ops/einsum.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/optim/spikes.h"
#include "weft/train/global_batch.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TrainStep Trained(Strings changes, int steps = 1) {
  static const auto backend = MakeCpuBackend(1);
  changes.insert(changes.begin(), {"opt_type=adamw", "learning_rate=0.01", "gradient_clipping_threshold=0"});
  TrainStep step(MeshConfig(1, changes), *backend);
  StartAtRandom(step);
  for (int i = 0; i < steps; ++i) {
    PackedRows(i).Next(step.batch());
    step.Run(i);
  }
  return step;
}

NamedArrays WeightsAfter(const Strings& changes) { return Assemble(Trained(changes).state().weights); }

TEST(Optimizer, EachGroupMovesAsARunWithItsSettingsWould) {
  const NamedArrays grouped = WeightsAfter(
      {"optimizer_groups=['wo/ opt_type=sgd learning_rate=0.5', 'mlp opt_type=muon muon_weight_decay=1']"});
  const NamedArrays sgd = WeightsAfter({"opt_type=sgd", "learning_rate=0.5"});
  const NamedArrays muon = WeightsAfter({"opt_type=muon", "muon_weight_decay=1"});
  const NamedArrays adamw = WeightsAfter({});
  for (const auto& [name, weight] : grouped) {
    const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
    EXPECT_TRUE(Close(weight, (has("wo/") ? sgd : has("mlp") ? muon : adamw).at(name), 1e-6)) << name;
  }
}

int Products(const Function& function) {
  int count = 0;
  for (const Tensor& value : SortNodes(function.results)) {
    if (const auto* scan = value.node().As<ScanOp>()) count += Products(scan->body);
    count += value.node().As<EinsumOp>() != nullptr ? 1 : 0;
  }
  return count;
}

TEST(Optimizer, FrozenWeightsStayAndCostNoGradientOrState) {
  const TrainStep all = Trained({});
  for (const std::string parts : {"1", "2"}) {
    const TrainStep some = Trained({"trainable_parameters_mask=[wo/]", "gradient_accumulation_steps=" + parts});
    const NamedArrays first = RandomWeights(MeshConfig(1, {}));
    for (const auto& [name, weight] : Assemble(some.state().weights)) {
      EXPECT_TRUE(name.ends_with("wo/kernel") ? Close(weight, Assemble(all.state().weights.at(name)), 1e-4)
                                              : testing::AssertionResult(SameBits(weight, first.at(name))))
          << name;
    }
    EXPECT_EQ(some.state().optimizer.size(), 2);
    EXPECT_EQ(Products(some.function()), Products(all.function()) - 6);
  }
}

TEST(Optimizer, MomentsAndGradientsCanBeBfloat16) {
  const std::string mu = "mu/decoder/layers/mlp/wo/kernel";
  const Array exact = Assemble(Trained({"adam_b1=0"}).state().optimizer.at(mu));  // The gradient itself.
  const TrainStep small = Trained({"adam_b1=0", "mu_dtype=bfloat16"});
  EXPECT_TRUE(SameBits(Assemble(small.state().optimizer.at(mu)), exact.As(kBF16)));
  EXPECT_EQ(small.state().optimizer.at("nu" + mu.substr(2)).dtype, kF32);
  EXPECT_TRUE(SameBits(Assemble(Trained({"adam_b1=0", "grad_dtype=bfloat16"}).state().optimizer.at(mu)),
                       exact.As(kBF16).As(kF32)));
}

TEST(Optimizer, FindsTheSpikesThatMaxTextFinds) {
  const nlohmann::json record = MaxTextRecord("spikes.json");
  Function function{{Parameter({kF32}), Parameter({kF32})}, {}};
  const SpikeVerdict verdict = JudgeStep({8, 2}, function.parameters[0], function.parameters[1]);
  Arrays arguments{Array(kF32, {}), Array(kF32, {})};
  function.results = {verdict.usual, verdict.count};
  for (const Slot& slot : verdict.slots) {
    function.parameters.push_back(slot.parameter);
    function.results.push_back(slot.next);
    arguments.emplace_back(kF32, slot.parameter.shape());
  }
  int taken = 0;
  for (size_t i = 0; i < record["skipped"].size(); ++i) {
    arguments[0].Set(0, std::stod(record["losses"][i].get<std::string>()));
    arguments[1].Set(0, std::stod(record["norms"][i].get<std::string>()));
    const Arrays results = Evaluate(*MakeCpuBackend(1), function, arguments);
    EXPECT_EQ(1 - results[0].At(0), record["skipped"][i]) << i;
    EXPECT_EQ(results[1].At(0), taken + 1) << i;
    taken += 1 - record["skipped"][i].get<int>();
    std::copy(results.begin() + 2, results.end(), arguments.begin() + 2);
  }
}

TEST(Optimizer, ASkippedStepLeavesNoTrace) {
  const Strings flat{"learning_rate_final_fraction=1", "skip_step_on_spikes=true"};
  TrainStep step = Trained(flat, 1);
  const Array scale = Assemble(step.state().weights.at("decoder/decoder_norm/scale"));
  const double sound = scale.At(0);
  scale.Set(0, std::nan(""));
  step.Run(1);
  EXPECT_EQ(step.metrics().at("optim/step_skipped"), 1);
  scale.Set(0, sound);
  PackedRows(1).Next(step.batch());
  step.Run(2);
  EXPECT_EQ(step.metrics().at("optim/step_skipped"), 0);
  for (const auto& [name, weight] : Assemble(Trained({flat[0]}, 2).state().weights)) {
    EXPECT_TRUE(SameBits(Assemble(step.state().weights.at(name)), weight)) << name;
  }
}

TEST(Optimizer, RefusesPatternsAndGroupsThatWouldDoNothing) {
  for (const auto& [change, message] : std::map<std::string, std::string>{
           {"trainable_parameters_mask=[lora]", "trainable_parameters_mask matches no weight"},
           {"adamw_mask=['(']", "adamw_mask: "},
           {"optimizer_groups=['head learning_rate=1']", "\"head\" matches no weight"},
           {"optimizer_groups=['mlp steps=1']", "has steps=1"},
           {"optimizer_groups=['mlp adam_b1=2']", "mlp adam_b1=2"},
           {"optimizer_groups=['mlp opt_type=muon muon_beta_warmup_steps=5']", "needs muon_type=speedrun"},
           {"optimizer_groups=[mlp, 'wo opt_type=sgd']", "Move it up"}}) {
    EXPECT_THAT([&] { Trained({change}); }, ThrowsMessage<UsageError>(HasSubstr(message))) << change;
  }
}

TEST(Ramp, HasMaxTextsBatchSizes) {
  const nlohmann::json record = MaxTextRecord("ramp.json");
  for (int64_t step = 0; step < std::ssize(record["rows"]); ++step) {
    EXPECT_EQ(RowsAt(ConfigOfKeys(record["keys"]), 10, step), record["rows"][step]) << step;
  }
}

TEST(Ramp, AShortBatchTrainsAsABatchOfThatSize) {
  const auto backend = MakeCpuBackend(1);
  const auto metrics = [&](int64_t rows) {
    TrainStep step(MeshConfig(1, {}, rows), *backend);
    StartAtRandom(step);
    PackedRows source;
    ReadRows(source, 5, step.batch());
    step.Run(0);
    return step.metrics();
  };
  const Metrics padded = metrics(16);
  for (const auto& [name, value] : metrics(5)) EXPECT_NEAR(padded.at(name), value, 1e-5 * value) << name;
}

}  // namespace
}  // namespace weft
