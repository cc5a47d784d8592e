#include "weft/eval/scorer.h"

#include <algorithm>
#include <cmath>

#include "weft/base/memory.h"
#include "weft/data/batch.h"
#include "weft/data/packer.h"
#include "weft/graph/ops/layout.h"
#include "weft/graph/ops/source.h"
#include "weft/lora/adapted_model.h"
#include "weft/quant/packed_model.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr int64_t kBatchTokens = 1024;  // Enough for the products to run at full speed.
constexpr int64_t kScoredAtOnce = 512;  // Of a row. With a packed head, all their logits are held.

// The `first` of a piece is the number of its request.
using Row = std::vector<Segment>;

// Long enough for every request, and no longer than the model's window or than all of them need.
int64_t RowLength(const Config& config, std::span<const Request> requests) {
  int64_t longest = 0;
  int64_t total = 0;
  for (const Request& request : requests) {
    longest = std::max(longest, request.inputs());
    total += request.inputs();
  }
  return std::max(longest, std::min({total, kBatchTokens, config.max_target_length}));
}

std::vector<Row> Pack(std::span<const Request> requests, int64_t length) {
  std::vector<Row> rows;
  Packer packer(PackingType::kBestFit, length, 0,
                [&](std::span<const Segment> row) { rows.emplace_back(row.begin(), row.end()); });
  for (int64_t i = 0; i < std::ssize(requests); ++i) packer.Add({i, requests[i].inputs()});
  packer.Finish();
  return rows;
}

// Parameters: inputs, targets, positions, segments, and the weights. The result is the loss of each token.
Function Trace(Config config, const NamedArrays& weights, Variables& variables, const Shape& shape) {
  config.capacity_factor = -1;  // A score must not depend on what else is in its row.
  Tensors parameters(4);
  for (Tensor& parameter : parameters) parameter = Parameter({kI32, shape});
  const Pass pass = Pass::OverPackedRows(parameters[2], parameters[3]);
  const Head head = TraceAdapted(config, variables, pass, parameters[0]);
  Tensors losses;
  for (int64_t begin = 0; begin < shape[1]; begin += kScoredAtOnce) {
    const auto part = [&](const Tensor& x) { return Slice(x, 1, begin, std::min(begin + kScoredAtOnce, shape[1])); };
    const Tensor targets = part(parameters[1]);
    const Tensor ones = Full(targets.type().As(kF32), 1);
    losses.push_back(CrossEntropy({part(head.hidden), head.table, head.options}, targets, ones).cross_entropy);
  }
  const Tensors results = UsePacked(weights, variables, {Concat(losses, 1)});
  for (const Weight& weight : variables.weights) parameters.push_back(weight.parameter);
  return {parameters, results};
}

// Calls `visit` with each request of the rows, and the flat index at which it starts.
template <class Visit>
void ForEachPiece(std::span<const Row> rows, int64_t length, const Visit& visit) {
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    int64_t start = row * length;
    for (const Segment& piece : rows[row]) {
      visit(piece.first, start);
      start += piece.length;
    }
  }
}

}  // namespace

std::vector<double> LogLikelihoods(const Config& config, const NamedArrays& weights, Backend& backend,
                                   std::span<const Request> requests, std::string_view activity) {
  for (const Request& request : requests) {
    const int32_t highest = std::ranges::max(request.tokens);
    Require(highest < config.vocab_size, "token {} is past vocab_size={}: the tokenizer is not this model's", highest,
            config.vocab_size);
  }
  const int64_t length = RowLength(config, requests);
  const std::vector<Row> rows = Pack(requests, length);
  const int64_t batch_rows = std::clamp<int64_t>(kBatchTokens / length, 1, std::ssize(rows));

  Variables variables;
  const auto executable = backend.Compile(Trace(config, weights, variables, {batch_rows, length}), {});
  Require(executable->working_bytes() <= backend.available_bytes(),
          "windows of {} tokens need {} of memory, and {} is free. Lower max_target_length", length,
          DescribeBytes(executable->working_bytes()), DescribeBytes(backend.available_bytes()));
  const Buffer output = backend.Zeros({kF32, {batch_rows, length}});
  std::vector<Buffer> arguments(4);
  for (const Weight& weight : variables.weights) arguments.push_back(backend.Share(weights.at(weight.name)));

  std::vector<double> results(requests.size());
  const ProgressBar progress(0, std::ssize(rows));
  for (int64_t done = 0; done < std::ssize(rows); done += batch_rows) {
    const auto part = std::span(rows).subspan(done, std::min(batch_rows, std::ssize(rows) - done));
    const Batch batch = MakeBatch(batch_rows, length);
    ForEachPiece(part, length, [&](int64_t number, int64_t start) {
      for (int32_t i = 0; i < requests[number].inputs(); ++i) {
        batch.inputs.ints()[start + i] = requests[number].tokens[i];
        batch.targets.ints()[start + i] = requests[number].tokens[i + 1];
        batch.positions.ints()[start + i] = i;
        batch.segments.ints()[start + i] = static_cast<int32_t>(start % length + 1);
      }
    });
    std::ranges::transform(std::vector{batch.inputs, batch.targets, batch.positions, batch.segments}, arguments.begin(),
                           [&](const Array& column) { return backend.Share(column); });
    executable->Run(arguments, {&output, 1});
    const Array losses = output->Read();
    ForEachPiece(part, length, [&](int64_t number, int64_t start) {
      const Request& request = requests[number];
      for (const float loss : losses.floats().subspan(start, request.inputs()).last(request.scored))
        results[number] -= loss;
      Require(std::isfinite(results[number]),
              "the model gives a log-likelihood of {}: its weights are damaged or have diverged", results[number]);
    });
    progress.Show(done + std::ssize(part), activity);
  }
  return results;
}

Array LogitsOf(Config config, const NamedArrays& weights, Backend& backend, std::span<const int32_t> tokens) {
  const int64_t length = std::ssize(tokens);
  Require<UsageError>(length > 0 && length <= config.max_target_length,
                      "logits take 1 to max_target_length={} tokens, and these are {}", config.max_target_length,
                      length);
  for (const int32_t id : tokens) {
    Require<UsageError>(id >= 0 && id < config.vocab_size, "token {} is outside vocab_size={}", id, config.vocab_size);
  }
  const int64_t bytes = length * config.vocab_size * SizeOf(kF32);
  Require(bytes <= backend.available_bytes(), "the logits of {} tokens need {} of memory, and {} is free", length,
          DescribeBytes(bytes), DescribeBytes(backend.available_bytes()));
  config.capacity_factor = -1;
  Function function{{Parameter({kI32, {1, length}})}, {}};
  const Pass pass = Pass::OverPackedRows(Iota({1, length}, 1), Full({kI32, {1, length}}, 1));
  Variables variables;
  const Head head = TraceAdapted(config, variables, pass, function.parameters[0]);
  function.results = UsePacked(weights, variables, {Logits(head)});
  std::vector<Array> arguments{Array::Ints({1, length}, tokens)};
  for (const Weight& weight : variables.weights) {
    function.parameters.push_back(weight.parameter);
    arguments.push_back(weights.at(weight.name));
  }
  return Evaluate(backend, function, arguments)[0].Reshaped({length, config.vocab_size});
}

}  // namespace weft
