#include "support/maxtext.h"

#include "support/deepseek.h"
#include "support/tiny_model.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/train/objective.h"
#include "weft/train/recipes.h"
#include "weft/train/step.h"

namespace weft {
namespace {

Array Minus(const Array& a, const Array& b) {
  return Tabulate(kF32, a.shape(), [&](int64_t i) { return a.At(i) - b.At(i); });
}

class AgainstMaxText : public testing::TestWithParam<std::string> {
 protected:
  AgainstMaxText() {
    for (const auto& [name, array] : record_) {
      if (name.starts_with("params/")) weights_[name.substr(7)] = array;
    }
    for (const std::string name : {"inputs", "targets", "positions", "segments", "scored"}) {
      batch_.push_back(record_.at("batch/" + name));
    }
  }

  Config config_ = LoadConfig("train", Strings{Fixture("maxtext") / (GetParam() + ".yml")});
  NamedArrays record_ = ReadSafetensors(Fixture("maxtext") / (GetParam() + ".safetensors"));
  NamedArrays weights_;
  Arrays batch_;
};

TEST_P(AgainstMaxText, EveryGradientAgrees) {
  const Arrays gradients = ComputeWith(weights_, batch_, [&](Variables& variables, const Tensors& batch) {
    Tensors all = TraceGradients(config_, variables, batch).gradients;
    std::erase(all, Tensor());
    return all;
  });
  Weights weights = ModelWeights(config_);
  ASSERT_EQ(weights.size(), weights_.size());
  const std::vector<bool> trained = Trainable(config_, weights);
  for (size_t i = 0, next = 0; i < weights.size(); ++i) {
    if (!trained[i]) continue;
    const Array& gradient = gradients[next++];
    if (BlendsStreams(weights[i].name)) continue;
    EXPECT_TRUE(Close(gradient, record_.at("grads/" + weights[i].name), 1e-4)) << weights[i].name;
  }
}

TEST_P(AgainstMaxText, TenStepsAgree) {
  const auto backend = MakeCpuBackend(2);
  TrainStep step(config_, *backend);
  const auto fill = [](const Array& to, const Array& from) { std::memcpy(to.data(), from.data(), to.bytes()); };
  step.Start([&](const NamedPieces& weights) {
    for (const auto& [name, weight] : Assemble(weights)) fill(weight, weights_.at(name));
  });
  for (size_t i = 0; i < batch_.size(); ++i) fill(ArraysOf(step.batch())[i], batch_[i]);

  for (int64_t i = 0; i < 10; ++i) {
    step.Run(i);
    for (const std::string name : {"loss", "raw_grad_norm", "grad_norm", "param_norm"}) {
      if (name == "param_norm" && config_.use_qk_clip) continue;  // MaxText takes it after the clip.
      const double expected = record_.at(name).At(i);
      const bool warms_up = name == "loss" && GetParam() == "deepseek_warm_up";  // MaxText then has no other loss.
      EXPECT_NEAR(step.metrics().at("learning/" + (warms_up ? "indexer_loss" : name)), expected, 1e-4 * expected)
          << name << " at step " << i;
    }
    // MaxText logs the sum of the micro-batches' means, and Weft the mean.
    const double z_loss = record_.at("z_loss").At(i) / static_cast<double>(config_.gradient_accumulation_steps);
    EXPECT_NEAR(step.metrics().at("learning/z_loss"), z_loss, 1e-2 * z_loss);
  }
  for (const auto& [name, weight] : Assemble(step.state().weights)) {
    if (BlendsStreams(name)) continue;
    EXPECT_TRUE(Close(Minus(weight, weights_.at(name)), Minus(record_.at("after/" + name), weights_.at(name)), 1e-3))
        << name;
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, AgainstMaxText,
                         testing::Values("deepseek_mtp", "deepseek_streams", "deepseek_qk_clip", "deepseek_indexer",
                                         "deepseek_warm_up", "llama2", "default_block", "tied_sgd", "gpt3", "muon",
                                         "muon_by_head", "masked_adam_pax", "mixtral_dropping", "qwen3_custom_moe",
                                         "envy", "sigmoid_router", "megatron_loss", "moba", "gpt_oss", "llama4"));

TEST(Schedule, GivesMaxTextsRates) {
  for (const nlohmann::json& record : MaxTextRecord("schedules.json")) {
    const Config config = ConfigOfKeys(record["keys"]);
    for (int64_t step = 0; step < config.steps; ++step) {
      EXPECT_NEAR(ScheduleOf(config).RateAt(step), record["rates"].at(step), 1e-6 * config.learning_rate)
          << record["keys"] << " at step " << step;
    }
  }
}

}  // namespace
}  // namespace weft
