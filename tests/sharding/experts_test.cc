// A layer of experts and its gradients under any routing. tests/train/sharding_test.cc has whole models.

#include "config/load.h"
#include "support/arrays.h"
#include "support/mpirun.h"
#include "support/pjrt.h"
#include "weft/graph/ops/activation.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/routed.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/sharding/partition.h"

namespace weft {
namespace {

constexpr int64_t kExperts = 8;
constexpr int64_t kChoices = 2;
constexpr int64_t kWidth = 12;

Tensor Layer(const Tensors& t) {
  const Axes up{"exp", "embed_moe", "mlp_moe"};
  const Tensor& experts = t[6];
  const Tensor rows = ForEachChoice(t[0].WithAxes({"activation_batch", "activation_length", ""}), kChoices);
  const Tensor gate = RoutedProduct(rows, t[1].WithAxes(up), experts);
  const Tensor bias = RoutedRows(t[4].WithAxes({"exp", "mlp_moe"}), experts);
  const Tensor hidden = Gate("silu", gate + bias + 1, RoutedProduct(rows, t[2].WithAxes(up), experts));
  const Tensor out = RoutedProduct(hidden * t[5], t[3].WithAxes({"exp", "mlp_moe", "embed_moe"}), experts);
  return Sum(out + 1, 2);  // So that a dropped choice shows.
}

OpCase LayerCase(int64_t rows, const std::function<double(int64_t)>& expert) {
  const Shape choices{rows, 10, kChoices};
  return {"layer",
          {Normal({rows, 10, kWidth}, 1), Normal({kExperts, kWidth, 20}, 2, 0.3), Normal({kExperts, kWidth, 20}, 3),
           Normal({kExperts, 20, kWidth}, 4), Normal({kExperts, 20}, 5), Normal({rows, 10, kChoices, 1}, 6)},
          {Tabulate(kI32, choices, expert)},
          Layer};
}

Function OnMesh(const Function& whole, int devices, const Strings& keys) {
  Config config = Load(keys);
  config.device_count = devices;
  return Partition(Strategy(config), whole, {});
}

void ExpectOneDevicesNumbers(Backend& backend, const Strings& keys, int64_t rows = 4) {
  const std::map<std::string, std::function<double(int64_t)>> routings{
      {"at random", [](int64_t i) { return Random(1).Below(i, kExperts); }},
      {"one expert gets none", [](int64_t i) { return 1 + Random(2).Below(i, kExperts - 1); }},
      {"one expert gets all", [](int64_t) { return kExperts - 1; }},
      {"some are dropped", [](int64_t i) { return static_cast<double>(Random(3).Below(i, kExperts + 4)) - 2; }},
      {"all are dropped", [](int64_t) { return -1; }}};
  const OpCase any = LayerCase(rows, routings.begin()->second);
  const Function whole = WithGradients(any, Arguments(any, kF32));
  const auto executable = backend.Compile(OnMesh(whole, backend.devices().count, keys), {});
  for (const auto& [name, expert] : routings) {
    const Arrays arguments = Arguments(LayerCase(rows, expert), kF32);
    const Arrays expected = Evaluate(*MakeCpuBackend(1), InPrimitives(whole), arguments);
    std::vector<Buffer> inputs;
    std::vector<Buffer> outputs;
    for (const Array& argument : arguments) inputs.push_back(backend.Share(argument));
    for (const Tensor& result : whole.results) outputs.push_back(backend.Zeros(result.type()));
    executable->Run(inputs, outputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(Close(outputs[i]->Read(0), expected[i], 1e-5)) << keys.back() << ", " << name << ", result " << i;
    }
  }
}

void ExpectOneDevicesNumbersOnEachMesh(Backend& backend) {
  ExpectOneDevicesNumbers(backend, {"ici_expert_parallelism=-1"});
  ExpectOneDevicesNumbers(backend, {"ici_expert_parallelism=-1", "per_device_batch_size=1"}, 1);  // As in decoding.
  if (backend.devices().count == 2) return;
  for (const char* other : {"data", "fsdp", "tensor", "context"}) {
    ExpectOneDevicesNumbers(backend, {"ici_expert_parallelism=2", fmt::format("ici_{}_parallelism=2", other)});
  }
}

TEST(ExpertParallelism, OnThreads) {
  for (const int devices : {2, 4}) ExpectOneDevicesNumbersOnEachMesh(*MakeCpuBackend(1, devices));
}

TEST(ExpertParallelism, OnTwoAndFourRanks) {
  SKIP_WITHOUT_MPIRUN();
  if (RerunOnRanks(2) && RerunOnRanks(4)) return;
  ExpectOneDevicesNumbersOnEachMesh(*MakeCpuBackend(1));
}

TEST(ExpertParallelism, ThroughPjrt) {
  SKIP_WITHOUT_CPU_PLUGIN();
  ExpectOneDevicesNumbers(*OpenCpuPlugin(4), {"ici_expert_parallelism=4"});
}

// The widths of the floating-point rows that all-to-alls carry inside scans.
Shape WidthsSent(const Function& function) {
  Shape widths;
  for (const Tensor& first : SortNodes(function.results)) {
    const auto* scan = first.node().As<ScanOp>();
    for (const Tensor& x : scan != nullptr ? SortNodes(scan->body.results) : Tensors()) {
      if (x.node().op->Name() == "all_to_all" && IsFloat(x.dtype())) widths.push_back(x.size(1));
    }
  }
  return widths;
}

TEST(ExpertParallelism, RowsTravelOnceAndTheHiddenOnesNever) {
  const Arrays arguments = Arguments(LayerCase(4, [](int64_t) { return 0; }), kF32);
  const Function forward = TraceOn(arguments, [](const Tensors& t) { return Tensors{Layer(t)}; });
  EXPECT_THAT(WidthsSent(OnMesh(forward, 4, {"ici_expert_parallelism=4"})), testing::ElementsAre(kWidth, 1, kWidth));
}

}  // namespace
}  // namespace weft
