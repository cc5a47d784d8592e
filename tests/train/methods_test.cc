#include <gmock/gmock.h>

#include "support/maxtext.h"
#include "support/pjrt.h"
#include "train/meshes.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/graph/ops/source.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

// Against what tests/oracles/distillation_oracle.py recorded.
TEST(Distillation, LossAndGradientsAreMaxTexts) {
  const auto notes = nlohmann::json::parse(ReadFile(Fixture("distillation/maxtext.json"), 1 << 20));
  const NamedArrays record = ReadSafetensors(Fixture("distillation/maxtext.safetensors"));
  for (const auto& [name, recorded] : notes["cases"].items()) {
    SCOPED_TRACE(name);
    nlohmann::json keys = notes["student"];
    keys.update(recorded["keys"]);
    Config config = ConfigOfKeys(keys);
    config.use_distillation = true;
    config.teacher_model = std::make_shared<Config>(ConfigOfKeys(notes["teacher"]));
    Strings columns{"inputs", "targets", "positions", "segments", "scored"};
    if (name == "top_k") {
      config.offline_data_dir = "anywhere";
      columns.insert(columns.end(), {"top_ids", "top_logits"});
    }

    Function function{BatchParameters(config, config.BatchRows())};
    Variables student;
    const Objective objective =
        TraceGradients(config, student, function.parameters, Full({kI32}, notes["step"].get<int>() + 1));
    function.results = objective.gradients;
    function.results.push_back(objective.loss);
    Arrays arguments;
    for (const std::string& column : columns) arguments.push_back(record.at("batch/" + column));
    for (const auto& [prefix, weights] :
         {std::pair("student/", student.weights), {"teacher/", objective.fixed.teacher}}) {
      for (const Weight& weight : weights) {
        function.parameters.push_back(weight.parameter);
        arguments.push_back(record.at(prefix + weight.name));
      }
    }

    const Arrays results = Evaluate(*MakeCpuBackend(2), function, arguments);
    EXPECT_NEAR(results.back().At(0), recorded["loss"], 1e-5);
    for (size_t i = 0; i < student.weights.size(); ++i) {
      const std::string& weight = student.weights[i].name;
      EXPECT_TRUE(Close(results[i], record.at(fmt::format("{}/{}", name, weight)), 1e-4)) << weight;
    }
  }
}

struct MethodOutcome {
  std::vector<double> numbers;
  NamedArrays changes;
};

MethodOutcome ThreeSteps(Config config, Backend& backend) {
  config.teacher_model = std::make_shared<Config>(MeshConfig(1, {"decoder_block=qwen3", "base_mlp_dim=16"}));
  TrainStep step(config, backend);
  const auto random = [](const Weights& all, uint64_t seed) {
    return [=](const NamedPieces& weights) { InitializeWeights(all, seed, weights); };
  };
  step.Start(random(step.weights(), 0), random(ModelWeights(*config.teacher_model), 1));
  MethodOutcome outcome;
  PackedRows rows;
  for (int i = 0; i < 3; ++i) {
    rows.Next(step.batch());
    step.Run(i);
    outcome.numbers.push_back(step.metrics().at("learning/loss"));
  }
  config.eval_per_device_batch_size = static_cast<double>(kRows) / static_cast<double>(config.device_count);
  const Metrics held_out =
      Evaluator(config, backend).Run(step.weight_and_reference_buffers(), rows, [](int64_t done) { return done < 2; });
  outcome.numbers.push_back(held_out.at("eval/avg_loss"));
  outcome.changes = Change(config, Assemble(step.state().weights));
  return outcome;
}

class EachMethod : public testing::TestWithParam<Strings> {
 protected:
  void ExpectOneDevicesNumbers(int devices, Strings keys, Backend& backend) const {
    SCOPED_TRACE(testing::PrintToString(keys));
    keys.insert(keys.end(), GetParam().begin(), GetParam().end());
    const MethodOutcome actual = ThreeSteps(MeshConfig(devices, keys), backend);
    EXPECT_THAT(actual.numbers, testing::Pointwise(testing::DoubleNear(1e-4), expected_.numbers));
    for (const auto& [name, change] : expected_.changes)
      EXPECT_TRUE(Close(actual.changes.at(name), change, 2e-4)) << name;
  }

  MethodOutcome expected_ = ThreeSteps(MeshConfig(1, GetParam()), *MakeCpuBackend(1));
};

// The rows have unequal numbers of tokens and of sequences.
TEST_P(EachMethod, AccumulationEqualsOneLargeBatch) {
  ExpectOneDevicesNumbers(1, {"gradient_accumulation_steps=4"}, *MakeCpuBackend(1));
}

TEST_P(EachMethod, AMeshEqualsOneDevice) {
  for (const std::string axis : {"fsdp", "tensor", "context", "pipeline"}) {
    ExpectOneDevicesNumbers(
        4,
        {"ici_" + axis + "_parallelism=2", "ici_data_parallelism=-1", "gradient_accumulation_steps=2",
         axis == "fsdp" ? "remat_policy=full" : "ici_fsdp_parallelism=1"},
        *MakeCpuBackend(1, 4));
  }
}

TEST_P(EachMethod, PjrtEqualsTheNativeBackEnd) {
  SKIP_WITHOUT_CPU_PLUGIN();
  ExpectOneDevicesNumbers(2, {}, *OpenCpuPlugin(2));
}

INSTANTIATE_TEST_SUITE_P(Methods, EachMethod,
                         testing::Values(Strings{"use_dpo=true", "dpo_label_smoothing=0.1", "dpo_beta=0.5"},
                                         Strings{"use_dpo=true", "algo=orpo"},
                                         Strings{"use_distillation=true", "distill_temperature=2", "distill_beta=1"}));

}  // namespace
}  // namespace weft
