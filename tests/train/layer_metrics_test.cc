#include "inference/families.h"
#include "support/maxtext.h"
#include "train/meshes.h"
#include "weft/checkpoint/safetensors.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/train/objective.h"

namespace weft {
namespace {

const std::string kRecordsLayers = "record_internal_nn_metrics=1";

Metrics OfLayers(Metrics metrics) {
  std::erase_if(metrics, [](const auto& metric) { return !metric.first.starts_with("activ_"); });
  return metrics;
}

// What a step would log of the statistics that `trace` gathers.
Metrics Gathered(const NamedArrays& weights, const Arrays& arguments,
                 const std::function<void(Variables&, const Tensors&)>& trace) {
  StepEffects effects;
  const Arrays values = ComputeWith(weights, arguments, [&](Variables& variables, const Tensors& inputs) {
    trace(variables, inputs);
    for (const Statistic& statistic : variables.statistics) statistic.use(statistic.value, effects);
    Tensors results;
    for (const auto& [name, metric] : effects.metrics) results.push_back(metric);
    return results;
  });
  Metrics metrics;
  for (const auto& [name, metric] : effects.metrics) metrics.emplace(name, values[metrics.size()].At(0));
  return metrics;
}

Metrics SecondStep(const Config& config) {
  const auto backend = MakeCpuBackend(1, static_cast<int>(config.device_count));
  TrainStep step(config, *backend);
  StartAtRandom(step);
  PackedRows rows;
  for (const int64_t number : {0, 1}) {
    rows.Next(step.batch());
    step.Run(number);
  }
  return step.metrics();
}

TEST(LayerMetrics, AreMaxTexts) {
  Config config = LoadConfig("train", Strings{Fixture("maxtext/llama2.yml"), kRecordsLayers});
  const NamedArrays record = ReadSafetensors(Fixture("maxtext/llama2.safetensors"));
  NamedArrays weights;
  for (const Weight& weight : ModelWeights(config)) weights[weight.name] = record.at("params/" + weight.name);
  Arrays batch;
  for (const std::string name : {"inputs", "targets", "positions", "segments", "scored"})
    batch.push_back(record.at("batch/" + name));
  const Metrics found = Gathered(weights, batch, [&](Variables& v, const Tensors& t) { TraceGradients(config, v, t); });
  const Metrics expected = MaxTextRecord("layer_metrics.json");
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, value] : expected) EXPECT_NEAR(found.at(name), value, 1e-5) << name;
}

TEST(LayerMetrics, NumberLayersInTheOrderOfRunning) {
  const Array input = Tabulate(kF32, {4}, [](int64_t i) { return i == 0 ? -3 : 1; });
  const Metrics found = Gathered({}, {input}, [](Variables& variables, const Tensors& t) {
    variables.gathers = variables.measures_layers = true;
    const Scope root(variables);
    Tensor x = root.EndLayer(t[0]);
    x = root.Repeat(2, {}, x,
                    [](const Scope& pair, const Tensor& h) { return pair.EndLayer(pair.EndLayer(h + 1) + 1); });
    root.Repeat(3, {}, /*reverse=*/true, {x}, {}, [](const Scope&, const Tensors& h) { return Tensors{h[0] + 1}; });
  });
  ASSERT_EQ(found.size(), 3 * 8);
  for (int layer = 0; layer < 8; ++layer) {
    EXPECT_EQ(found.at(fmt::format("activ_mean/layer_00{}", layer)), layer);
    EXPECT_FLOAT_EQ(found.at(fmt::format("activ_stdev/layer_00{}", layer)), std::sqrt(3));
    EXPECT_EQ(found.at(fmt::format("activ_fraction_zero/layer_00{}", layer)), layer == 3 ? 0.25 : 0);
  }
}

TEST(LayerMetrics, CoverEveryLayerOfEveryKind) {
  for (const Strings& kind : EveryKindOfLayer()) {
    const Config config = ConfigWith(kind, {kRecordsLayers});
    Variables variables;
    TraceLoss(config, variables, BatchParameters(config, 1));
    EXPECT_EQ(variables.measured_layers, config.num_decoder_layers) << config.decoder_block;
  }
}

TEST(LayerMetrics, ChangeNoBitOfTraining) {
  for (const std::string way : {"dtype=float32", "dtype=bfloat16", "quantization=int8", "lora_rank=2"}) {
    const auto run = [&](const std::string& key) { return SecondStep(MeshConfig(1, {way, key})); };
    Metrics with = run(kRecordsLayers);
    EXPECT_EQ(std::erase_if(with, [](const auto& metric) { return metric.first.starts_with("activ_"); }), 12) << way;
    EXPECT_EQ(with, run("record_internal_nn_metrics=0")) << way;
  }
}

TEST(LayerMetrics, DependOnNeitherMeshNorAccumulation) {
  const Strings keys{kRecordsLayers, "dropout_rate=0.2"};
  const Metrics expected = OfLayers(SecondStep(MeshConfig(1, keys)));
  EXPECT_NEAR(expected.at("activ_fraction_zero/layer_002"), 0.2, 0.05);
  for (const std::string way : {"gradient_accumulation_steps=2", "ici_tensor_parallelism=2",
                                "ici_context_parallelism=2", "ici_pipeline_parallelism=2"}) {
    const Metrics found = SecondStep(MeshConfig(4, keys + Strings{way}));
    for (const auto& [name, value] : expected) EXPECT_NEAR(found.at(name), value, 1e-4) << way << ": " << name;
  }
}

}  // namespace
}  // namespace weft
