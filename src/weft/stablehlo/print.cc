// Ops are printed in MLIR's generic form, which is the same for all of them and changes least between versions.

#include "weft/stablehlo/print.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "weft/graph/ops/collective.h"
#include "weft/graph/ops/elementwise.h"
#include "weft/graph/ops/indexing.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/reduce.h"
#include "weft/graph/ops/source.h"
#include "weft/graph/rewrite.h"
#include "weft/stablehlo/instruction.h"
#include "weft/stablehlo/loop.h"

namespace weft::stablehlo {
namespace {

using Strings = std::vector<std::string>;

struct Value {
  std::string name, type;
};
using Values = std::vector<Value>;

std::string TypeText(const Shape& shape, std::string_view element) {
  return fmt::format("tensor<{}{}{}>", fmt::join(shape, "x"), shape.empty() ? "" : "x", element);
}

std::string TypeText(const Type& type) {
  static constexpr std::array kElements{"f32", "bf16", "f16", "i32"};
  return TypeText(type.shape, kElements[static_cast<size_t>(type.dtype)]);
}

std::string List(const Strings& items) { return fmt::to_string(fmt::join(items, ", ")); }

Strings Each(const Values& values, std::string Value::* field) {
  Strings fields;
  for (const Value& value : values) fields.push_back(value.*field);
  return fields;
}

std::string Integers(const Shape& numbers) {
  return numbers.empty() ? "array<i64>" : fmt::format("array<i64: {}>", fmt::join(numbers, ", "));
}

std::string Table(const std::vector<std::vector<int>>& rows) {
  return fmt::format("dense<{}> : tensor<{}x{}xi64>", rows, rows.size(), rows[0].size());
}

Shape Dimensions(int count) {
  Shape numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

double Lowest(DType dtype) {
  return IsFloat(dtype) ? -std::numeric_limits<double>::infinity() : std::numeric_limits<int32_t>::min();
}

class Printer {
 public:
  explicit Printer(int devices) : devices_(devices) {}

  Value Fresh(std::string type) { return {fmt::format("%{}", names_++), std::move(type)}; }

  // The text of the ops that `body` adds, ending in a return of its values.
  std::string Block(std::string_view terminator, const std::function<Values()>& body) {
    std::string outer = std::exchange(text_, {});
    AddMany(terminator, body(), {});
    return std::exchange(text_, std::move(outer));
  }

  Values Inline(const Function& function, const Values& arguments) {
    std::map<Tensor, Value> known;
    for (size_t i = 0; i < function.parameters.size(); ++i) known[function.parameters[i]] = arguments[i];
    const auto find = [&](const Tensors& tensors) {
      Values values;
      for (const Tensor& tensor : tensors) values.push_back(known.at(tensor));
      return values;
    };
    for (const Tensor& first : SortNodes(function.results)) {
      const Node& node = first.node();
      if (node.As<ParameterOp>()) continue;
      layer_ = node.layer;
      const Values outputs = Outputs(node, find(node.inputs));
      for (int i = 0; i < std::ssize(node.types); ++i) known[first.Sibling(i)] = outputs[i];
    }
    return find(function.results);
  }

 private:
  Values AddMany(std::string_view op, const Values& operands, const Strings& types, std::string_view attributes = {},
                 const Strings& regions = {}) {
    Values results;
    for (const std::string& type : types) results.push_back(Fresh(type));
    if (!results.empty()) text_ += List(Each(results, &Value::name)) + " = ";
    text_ += fmt::format("\"{}\"({})", op, List(Each(operands, &Value::name)));
    if (!regions.empty()) text_ += " (" + List(regions) + ")";
    if (!attributes.empty()) text_ += fmt::format(" {{{}}}", attributes);
    text_ += fmt::format(" : ({}) -> ({})", List(Each(operands, &Value::type)), List(types));
    text_ += layer_.empty() ? "\n" : fmt::format(" loc(\"{}\")\n", layer_);  // For profiles and reports of memory.
    return results;
  }

  Value Add(std::string_view op, const Values& operands, const std::string& type, std::string_view attributes = {},
            const Strings& regions = {}) {
    return AddMany(fmt::format("stablehlo.{}", op), operands, {type}, attributes, regions)[0];
  }

  std::string Region(const Strings& types, const std::function<Values(const Values&)>& body) {
    Values arguments;
    Strings declarations;
    for (const std::string& type : types)
      declarations.push_back(arguments.emplace_back(Fresh(type)).name + ": " + type);
    return fmt::format("{{\n^bb0({}):\n{}}}", List(declarations),
                       Block("stablehlo.return", [&] { return body(arguments); }));
  }

  // The region that combines two elements.
  Strings Combiner(std::string_view op, DType dtype) {
    const std::string scalar = TypeText({dtype});
    return {Region({scalar, scalar}, [&](const Values& pair) { return Values{Add(op, pair, scalar)}; })};
  }

  Value Constant(const Array& array) {
    const std::string type = TypeText({array.dtype(), array.shape()});
    const std::span bytes(reinterpret_cast<const uint8_t*>(array.data()), array.bytes());
    return Add("constant", {}, type, fmt::format("value = dense<\"0x{:02X}\"> : {}", fmt::join(bytes, ""), type));
  }

  Value Splat(const Type& type, double number) {
    const Array scalar(type.dtype, {});
    scalar.Set(0, number);
    if (type.rank() == 0) return Constant(scalar);
    return Add("broadcast_in_dim", {Constant(scalar)}, TypeText(type), "broadcast_dimensions = array<i64>");
  }

  Value Convert(const Value& x, const Type& type) {
    return x.type == TypeText(type) ? x : Add("convert", {x}, TypeText(type));
  }

  // Without its type, a comparison of two constant integers is folded as if they had no sign.
  Value Compare(std::string_view direction, const Values& pair, const Shape& shape) {
    return Add("compare", pair, TypeText(shape, "i1"),
               fmt::format("comparison_direction = #stablehlo<comparison_direction {}>, "
                           "compare_type = #stablehlo<comparison_type {}>",
                           direction, pair[0].type.ends_with("i32>") ? "SIGNED" : "FLOAT"));
  }

  // As the native kernel: an offset, then the finalizer of MurmurHash3.
  Value Scramble(Value x, const Type& type) {
    const auto with = [&](std::string_view op, uint32_t bits) {
      return Add(op, {x, Splat(type, static_cast<int32_t>(bits))}, x.type);
    };
    const auto fold = [&](uint32_t shift) { return Add("xor", {x, with("shift_right_logical", shift)}, x.type); };
    x = with("add", 0x9e3779b9U);
    x = fold(16);
    x = with("multiply", 0x85ebca6bU);
    x = fold(13);
    x = with("multiply", 0xc2b2ae35U);
    return fold(16);
  }

  Value Binade(const Value& x, const Type& type) {
    const Value bits = Add("bitcast_convert", {Convert(x, type.As(kF32))}, TypeText(type.As(kI32)));
    const Value exponent = Add("and", {bits, Splat(type.As(kI32), 0x7f800000)}, bits.type);
    return Convert(Add("bitcast_convert", {exponent}, TypeText(type.As(kF32))), type);
  }

  // XLA's own clamp may turn a NaN into a bound.
  Value Clamp(const Value& x, const Value& bound, const Shape& shape) {
    const Value least = Add("negate", {bound}, x.type);
    const Value raised = Add("select", {Compare("LT", {x, least}, shape), least, x}, x.type);
    return Add("select", {Compare("LT", {bound, x}, shape), bound, raised}, x.type);
  }

  Value Elementwise(Math math, const Values& in, const Type& type) {
    const std::string text = TypeText(type);
    const auto plain = [&](std::string_view op) { return Add(op, in, text); };
    const auto unless_zero = [&](const Value& condition, const Value& then, const Value& otherwise) {
      return Add("select", {Compare("NE", {condition, Splat(type.As(kI32), 0)}, type.shape), then, otherwise}, text);
    };
    // clang-format off
    switch (math) {
      case Math::kCast: return plain("convert");
      case Math::kExp: return plain("exponential");
      case Math::kLog: return plain("log");
      case Math::kSqrt: return plain("sqrt");
      case Math::kTanh: return plain("tanh");
      case Math::kSigmoid: return plain("logistic");
      case Math::kErf: return AddMany("chlo.erf", in, {text})[0];
      case Math::kAbs: return plain("abs");
      case Math::kRound: return plain("round_nearest_even");
      case Math::kBinade: return Binade(in[0], type);
      case Math::kSin: return plain("sine");
      case Math::kCos: return plain("cosine");
      case Math::kAdd: return plain("add");
      case Math::kSub: return plain("subtract");
      case Math::kMul: return plain("multiply");
      case Math::kDiv: break;
      case Math::kPow: return plain("power");
      case Math::kMax: return plain("maximum");
      case Math::kClamp: return Clamp(in[0], in[1], type.shape);
      case Math::kLess: return Convert(Compare("LT", in, type.shape), type);
      case Math::kEqual: return Convert(Compare("EQ", in, type.shape), type);
      case Math::kHash: return Scramble(Add("xor", {Scramble(in[0], type), in[1]}, text), type);
      case Math::kSelect: return unless_zero(in[0], in[1], in[2]);
    }
    // clang-format on
    const Value quotient = plain("divide");
    return IsFloat(type.dtype) ? quotient : unless_zero(in[1], quotient, Splat(type, 0));
  }

  Value Reduce(const ReduceOp& op, const Value& x, const Type& from, const Type& to) {
    const bool sum = op.reduction != Reduction::kMax && op.reduction != Reduction::kRunningMax;
    Type reduced = from.As(sum && IsFloat(from.dtype) ? kF32 : from.dtype);
    const Values operands{Convert(x, reduced), Splat({reduced.dtype}, sum ? 0 : Lowest(from.dtype))};
    const Strings combiner = Combiner(sum ? "add" : "maximum", reduced.dtype);
    if (IsRunning(op.reduction)) {
      Shape window(from.rank(), 1);
      std::vector padding(from.rank(), std::vector{0, 0});
      window[op.axis] = from.shape[op.axis];
      padding[op.axis][op.reduction == Reduction::kRemainingSum ? 1 : 0] = static_cast<int>(window[op.axis] - 1);
      const std::string attributes =
          fmt::format("window_dimensions = {}, padding = {}", Integers(window), Table(padding));
      return Convert(Add("reduce_window", operands, TypeText(reduced), attributes, combiner), to);
    }
    reduced.shape.erase(reduced.shape.begin() + op.axis);
    const Value result = Add("reduce", operands, TypeText(reduced), "dimensions = " + Integers({op.axis}), combiner);
    return Add("reshape", {Convert(result, reduced.As(to.dtype))}, TypeText(to));
  }

  Value Take(const Values& in, const Type& rows) {
    return Add("gather", in, TypeText(rows),
               fmt::format("dimension_numbers = #stablehlo.gather<offset_dims = [{0}], collapsed_slice_dims = [0], "
                           "start_index_map = [0], index_vector_dim = {0}>, slice_sizes = {1}",
                           rows.rank() - 1, Integers({1, rows.shape.back()})));
  }

  Value ScatterAdd(const Values& in, const Type& table, int id_rank) {
    // A gather clamps its indices, but a scatter drops those out of range.
    const Value ids =
        Add("clamp", {Splat({kI32}, 0), in[1], Splat({kI32}, static_cast<double>(table.shape[0] - 1))}, in[1].type);
    return Add("scatter", {in[0], ids, in[2]}, in[0].type,
               fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [{0}], "
                           "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = {0}>",
                           id_rank),
               Combiner("add", table.dtype));
  }

  // A place gets an index for every axis, or XLA would transpose the whole to bring the indexed ones to the front.
  Value Put(const Node& node, Values in) {
    const Shape& axes = node.As<PutOp>()->axes;
    const Type& whole = node.types[0];
    const Tensor places = Parameter(node.inputs[1].type());
    Tensors columns(whole.rank(), Full({kI32, {places.size(0), 1}}, 0));
    for (int64_t i = 0; i < std::ssize(axes); ++i) columns[axes[i]] = Slice(places, 1, i, i + 1);
    in[1] = Inline({{places}, {Concat(columns, 1)}}, {in[1]})[0];
    const Shape window = Dimensions(node.inputs[2].rank());
    const std::string scalar = TypeText({whole.dtype});
    return Add("scatter", in, in[0].type,
               fmt::format("scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = {}, "
                           "inserted_window_dims = {}, scatter_dims_to_operand_dims = {}, index_vector_dim = 1>",
                           Shape(window.begin() + 1, window.end()), axes, Dimensions(whole.rank())),
               {Region({scalar, scalar}, [](const Values& pair) { return Values{pair[1]}; })});
  }

  Value Exchange(const CollectiveOp& op, const Values& in, const Type& type) {
    const auto add = [&](std::string_view name, const std::string& attributes, const Strings& regions = {}) {
      return Add(name, in, TypeText(type), attributes + "replica_groups = " + Table(op.group.Members(devices_)),
                 regions);
    };
    switch (op.kind) {
      case Collective::kAllGather:
        return add("all_gather", fmt::format("all_gather_dim = {}, ", op.join_axis));
      case Collective::kReduceScatter:
        return add("reduce_scatter", fmt::format("scatter_dimension = {}, ", op.split_axis),
                   Combiner("add", type.dtype));
      case Collective::kAllReduce:
        return add("all_reduce", "", Combiner("add", type.dtype));
      case Collective::kAllMax:
        return add("all_reduce", "", Combiner("maximum", type.dtype));
      case Collective::kAllToAll:
        return add("all_to_all", fmt::format("split_dimension = {}, concat_dimension = {}, split_count = {}, ",
                                             op.split_axis, op.join_axis, op.group.size()));
      case Collective::kShift:
        break;
    }
    std::vector<std::vector<int>> pairs;
    for (int from = 0; from < devices_; ++from) {
      pairs.push_back({from, op.group.Member(from, (op.group.IndexOf(from) + op.distance) % op.group.size())});
    }
    return Add("collective_permute", in, TypeText(type), "source_target_pairs = " + Table(pairs));
  }

  // A region sees the values around it, so only the carries pass through.
  Values While(const Function& body, const Values& in) {
    const Values initials(in.begin(), in.begin() + std::ssize(body.results));
    const Strings types = Each(initials, &Value::type);
    const auto goes_on = [&](const Values& carries) { return Values{Compare("LT", {carries[0], in.back()}, {})}; };
    const auto step = [&](const Values& carries) {
      Values arguments = in;
      std::ranges::copy(carries, arguments.begin());
      return Inline(body, arguments);
    };
    return AddMany("stablehlo.while", initials, types, {}, {Region(types, goes_on), Region(types, step)});
  }

  Value Primitive(const Node& node, const Values& in) {
    const Type& type = node.types[0];
    const auto add = [&](std::string_view op, const std::string& attributes = {}) {
      return Add(op, in, TypeText(type), attributes);
    };
    if (const auto* op = node.As<ElementwiseOp>()) return Elementwise(op->math, in, type);
    if (const auto* op = node.As<FullOp>()) return Splat(type, op->value);
    if (const auto* op = node.As<IotaOp>()) return add("iota", fmt::format("iota_dimension = {}", op->axis));
    if (const auto* op = node.As<LiteralOp>()) return Constant(op->array);
    if (node.As<ReshapeOp>()) return add("reshape");
    if (node.As<BroadcastOp>())
      return add("broadcast_in_dim", "broadcast_dimensions = " + Integers(Dimensions(type.rank())));
    if (const auto* op = node.As<TransposeOp>()) {
      return add("transpose", "permutation = " + Integers({op->order.begin(), op->order.end()}));
    }
    if (const auto* op = node.As<SliceOp>()) {
      Shape starts(type.rank());
      Shape limits = type.shape;
      starts[op->axis] = op->begin;
      limits[op->axis] = op->end;
      return add("slice", fmt::format("start_indices = {}, limit_indices = {}, strides = {}", Integers(starts),
                                      Integers(limits), Integers(Shape(type.rank(), 1))));
    }
    if (const auto* op = node.As<ConcatOp>()) return add("concatenate", fmt::format("dimension = {}", op->axis));
    if (const auto* op = node.As<ReduceOp>()) return Reduce(*op, in[0], node.inputs[0].type(), type);
    if (node.As<TakeOp>()) return Take(in, type);
    if (node.As<ScatterAddOp>()) return ScatterAdd(in, type, node.inputs[1].rank());
    if (node.As<PutOp>()) return Put(node, in);
    if (node.As<DynamicSliceOp>()) return add("dynamic_slice", "slice_sizes = " + Integers(type.shape));
    if (node.As<UpdateSliceOp>()) return add("dynamic_update_slice");
    if (const auto* op = node.As<CollectiveOp>()) return Exchange(*op, in, type);
    Require(node.As<DeviceIdOp>(), "{} has no lowering to StableHLO", node.op->Name());
    return devices_ == 1 ? Splat(type, 0) : Convert(Add("replica_id", {}, "tensor<ui32>"), type);
  }

  Values Outputs(const Node& node, const Values& in) {
    if (const auto* op = node.As<LoopOp>()) return While(op->body, in);
    const auto* op = node.As<InstructionOp>();
    if (op == nullptr) return {Primitive(node, in)};
    Strings types;
    for (const Type& type : op->types) types.push_back(TypeText(type));
    if (op->workspace) types.emplace_back("tensor<0xui8>");
    Values operands = in;
    for (size_t i = 0; i < op->elements.size(); ++i) {
      operands[i] = Add("convert", {in[i]}, TypeText(node.inputs[i].shape(), op->elements[i]));
    }
    return AddMany(op->name, operands, types, op->attributes);
  }

  int devices_;
  int names_ = 0;
  std::string text_, layer_;
};

}  // namespace

std::string Print(const Function& function, const CompileOptions& options, int devices) {
  std::vector<Strings> of_parameter(function.parameters.size());
  std::vector<Strings> of_result(function.results.size());
  for (const int parameter : options.on_host) {
    of_parameter[parameter].push_back(fmt::format("mhlo.memory_kind = \"{}\"", MemoryKind(Memory::kHost)));
  }
  for (const auto& [result, parameter] : options.donations) {
    of_result[result] = of_parameter[parameter];
    of_parameter[parameter].push_back(fmt::format("tf.aliasing_output = {} : i32", result));
  }

  Printer printer(devices);
  Values arguments;
  Strings parameters;
  Strings results;
  for (size_t i = 0; i < of_parameter.size(); ++i) {
    const Value& value = arguments.emplace_back(printer.Fresh(TypeText(function.parameters[i].type())));
    parameters.push_back(fmt::format("{}: {} {{{}}}", value.name, value.type, List(of_parameter[i])));
  }
  for (size_t i = 0; i < of_result.size(); ++i) {
    results.push_back(fmt::format("{} {{{}}}", TypeText(function.results[i].type()), List(of_result[i])));
  }
  return fmt::format(
      "module @\"{}\" attributes {{mhlo.num_partitions = 1 : i32, mhlo.num_replicas = {} : i32}} {{\n"
      "func.func public @main({}) -> ({}) {{\n{}}}\n}}\n",
      options.name, devices, List(parameters), List(results),
      printer.Block("func.return", [&] { return printer.Inline(function, arguments); }));
}

}  // namespace weft::stablehlo
