// One suite for both back ends: the native kernels, and StableHLO through XLA's CPU plugin.

#include "runtime/instruction_sets.h"
#include "runtime/op_cases.h"
#include "support/files.h"
#include "support/pjrt.h"
#include "weft/graph/ops/collective.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/rewrite.h"
#include "weft/graph/scan.h"
#include "weft/runtime/run_once.h"

namespace weft {

void PrintTo(const OpCase& op, std::ostream* out) { *out << op.name; }
void PrintTo(const ForwardCase& op, std::ostream* out) { *out << op.name; }

namespace {

double Dot(const Array& a, const Array& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.count(); ++i) sum += a.At(i) * b.At(i);
  return sum;
}

// The results on each device in turn.
Arrays OnEveryDevice(Backend& backend, const Function& function, const Arrays& arguments) {
  std::vector<Buffer> inputs;
  for (const Array& argument : arguments) inputs.push_back(backend.Share(argument));
  const std::vector<Buffer> outputs = RunOnce(backend, function, inputs);
  Arrays results;
  for (int device = 0; device < backend.devices().count; ++device) {
    for (const Buffer& output : outputs) results.push_back(output->Read(device));
  }
  return results;
}

Arrays ByDefinition(const Function& function, const Arrays& arguments, int devices) {
  return OnEveryDevice(*MakeCpuBackend(1, devices), InPrimitives(function), arguments);
}

void ExpectClose(const Arrays& actual, const Arrays& expected, double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(Close(actual[i], expected[i], tolerance)) << "result " << i;
}

void ExpectKernelsMatchDefinition(const Function& function, const Arrays& arguments, double tolerance,
                                  int devices = 1) {
  const Arrays expected = ByDefinition(function, arguments, devices);
  ForEachInstructionSet([&] {
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(fmt::format("{} threads", threads));
      ExpectClose(OnEveryDevice(*MakeCpuBackend(threads, devices), function, arguments), expected, tolerance);
    }
  });
}

void ExpectXlaMatchesDefinition(const Function& function, const Arrays& arguments, double tolerance, int devices = 1) {
  ExpectClose(OnEveryDevice(*OpenCpuPlugin(devices), function, arguments), ByDefinition(function, arguments, devices),
              tolerance);
}

class Conformance : public testing::TestWithParam<OpCase> {};

TEST_P(Conformance, GradientMatchesFiniteDifferences) {
  const OpCase& op = GetParam();
  const Arrays arguments = Arguments(op, kF32);
  const Arrays results = Evaluate(*MakeCpuBackend(1), WithGradients(op, arguments), arguments);
  const Array cotangent = Cotangent(results[0].shape());
  for (size_t i = 0; i < op.differentiable.size(); ++i) {
    const Array& x = arguments[i];
    const Array& gradient = results[i + 1];
    const double norm = std::sqrt(Dot(gradient, gradient));
    // A random direction finds what the gradient lacks, and the gradient's own direction finds a wrong scale.
    const double gain = std::sqrt(static_cast<double>(x.count())) / norm;
    for (const Array& direction :
         {Normal(x.shape(), 7), Tabulate(kF32, x.shape(), [&](int64_t j) { return gain * gradient.At(j); })}) {
      const auto value = [&](double step) {
        Arrays moved = arguments;
        moved[i] = Tabulate(kF32, x.shape(), [&](int64_t j) { return x.At(j) + step * direction.At(j); });
        return Dot(Compute(moved, [&](const Tensors& t) { return Tensors{op.trace(t)}; })[0], cotangent);
      };
      constexpr double kStep = 2e-3;
      const double slope = (8 * (value(kStep) - value(-kStep)) - value(2 * kStep) + value(-2 * kStep)) / (12 * kStep);
      EXPECT_NEAR(Dot(gradient, direction), slope, 2e-3 * std::max(norm, std::abs(slope))) << "argument " << i;
    }
  }
}

constexpr std::array kTolerances{std::pair(kF32, 2e-5), std::pair(kBF16, 2e-2), std::pair(kF16, 3e-3)};

TEST_P(Conformance, KernelsMatchTheDefinition) {
  for (const auto& [dtype, tolerance] : kTolerances) {
    SCOPED_TRACE(Name(dtype));
    const Arrays arguments = Arguments(GetParam(), dtype);
    ExpectKernelsMatchDefinition(WithGradients(GetParam(), arguments), arguments, tolerance);
  }
}

TEST_P(Conformance, XlaMatchesTheDefinition) {
  SKIP_WITHOUT_CPU_PLUGIN();
  for (const auto& [dtype, tolerance] : kTolerances) {
    SCOPED_TRACE(Name(dtype));
    const Arrays arguments = Arguments(GetParam(), dtype);
    ExpectXlaMatchesDefinition(WithGradients(GetParam(), arguments), arguments, tolerance);
  }
}

INSTANTIATE_TEST_SUITE_P(Ops, Conformance, testing::ValuesIn(OpCases()), testing::PrintToStringParamName());

class ForwardConformance : public testing::TestWithParam<ForwardCase> {};

TEST_P(ForwardConformance, KernelsMatchTheDefinition) {
  const auto& [name, arguments, trace, tolerance, devices] = GetParam();
  ExpectKernelsMatchDefinition(TraceOn(arguments, trace), arguments, tolerance, devices);
}

TEST_P(ForwardConformance, XlaMatchesTheDefinition) {
  SKIP_WITHOUT_CPU_PLUGIN();
  const auto& [name, arguments, trace, tolerance, devices] = GetParam();
  ExpectXlaMatchesDefinition(TraceOn(arguments, trace), arguments, tolerance, devices);
}

INSTANTIATE_TEST_SUITE_P(Ops, ForwardConformance, testing::ValuesIn(ForwardCases()), testing::PrintToStringParamName());

// The structs of a function's ops, and which of their kinds those have that stand for several.
void CollectOps(const Function& function, std::set<std::string>& found) {
  for (const Tensor& first : SortNodes(function.results)) {
    const Node& node = first.node();
    const Op& op = *node.op;
    found.insert(typeid(op).name());
    if (const auto* scan = node.As<ScanOp>()) CollectOps(scan->body, found);
    if (const auto* map = node.As<ElementwiseOp>()) found.insert(fmt::format("Math {}", fmt::underlying(map->math)));
    if (const auto* reduce = node.As<ReduceOp>()) {
      found.insert(fmt::format("Reduction {}", fmt::underlying(reduce->reduction)));
    }
    if (const auto* collective = node.As<CollectiveOp>()) {
      found.insert(fmt::format("Collective {}", fmt::underlying(collective->kind)));
    }
  }
}

// What stands between each `open` and the next `close`.
std::vector<std::string> Between(const std::string& text, std::string_view open, char close) {
  std::vector<std::string> parts;
  for (size_t at = text.find(open); at != std::string::npos; at = text.find(open, at)) {
    at += open.size();
    parts.push_back(text.substr(at, text.find(close, at) - at));
  }
  return parts;
}

TEST(Cases, CoverEveryOpInTheHeaders) {
  std::set<std::string> found;
  for (const OpCase& op : OpCases()) {
    CollectOps(TraceOn(Arguments(op, kF32), [&](const Tensors& t) { return Tensors{op.trace(t)}; }), found);
    CollectOps(WithGradients(op, Arguments(op, kF32)), found);
  }
  for (const ForwardCase& op : ForwardCases()) CollectOps(TraceOn(op.arguments, op.trace), found);

  std::string headers;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(Path(WEFT_SOURCE_DIR) / "src/weft/graph")) {
    if (entry.path().extension() == ".h") headers += ReadFile(entry.path(), 1 << 20);
  }
  int ops = 0;
  for (const std::string& declaration : Between(headers, "\nstruct ", '{')) {
    if (!declaration.ends_with(": Op ")) continue;
    const std::string name = declaration.substr(0, declaration.find(' '));
    EXPECT_THAT(found, testing::Contains(testing::HasSubstr(fmt::format("weft{}{}", name.size(), name))))
        << name << " has no case in op_cases.cc";
    ++ops;
  }
  EXPECT_GT(ops, 20);
  for (const std::string kinds : {"Math", "Reduction", "Collective"}) {
    const size_t count = Between(Between(headers, "enum class " + kinds + " ", '}').at(0), " k", ',').size();
    for (size_t i = 0; i < count; ++i) {
      EXPECT_TRUE(found.contains(fmt::format("{} {}", kinds, i))) << kinds << " " << i << " has no case in op_cases.cc";
    }
  }
}

}  // namespace
}  // namespace weft
