#include "weft/inference/paged_model.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <ranges>

namespace weft {
namespace {

constexpr int64_t kLogitRows = 32;  // At once, which bounds their memory.

bool HasFeatures(const Stretch& stretch) {
  return stretch.media != nullptr &&
         std::ranges::any_of(std::views::iota(stretch.begin, static_cast<int64_t>(stretch.tokens.size())),
                             [&](int64_t position) { return stretch.media->GroupAt(position) != nullptr; });
}

}  // namespace

PagedModel::PagedModel(PlacedModel model, PageLayout layout, int64_t most_sequences)
    : model_(std::move(model)), layout_(std::move(layout)), most_sequences_(most_sequences) {
  const StepGraph graph = model_.Trace(layout_, 1, 1, 1);
  kinds_ = graph.kinds;
  for (size_t i = 0; i < graph.pools.size(); ++i) {
    cache_.push_back(model_.backend().Zeros(graph.body.results[i + 1].type()));
    movers_.emplace_back(layout_, graph.pools[i], graph.whole_pools[i], cache_.back());
  }
}

// Filling costs as much as real tokens do on a CPU, where compiling costs little.
int64_t PagedModel::Bucket(int64_t count) const {
  const auto size = static_cast<uint64_t>(count);
  if (model_.backend().compiles_slowly()) return static_cast<int64_t>(std::bit_ceil(size));
  const int64_t unit = std::max<int64_t>(static_cast<int64_t>(std::bit_floor(size)) / 16, 1);
  return (count + unit - 1) / unit * unit;
}

Array PagedModel::Stage::Run() {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (int device = 0; device < devices; ++device) arguments[i]->Write(device, inputs[i]);
  }
  executable->Run(arguments, results);
  return results[0]->Read();
}

PagedModel::Stage PagedModel::Compile(const Function& function, std::span<const Buffer> cache, std::string name) const {
  Backend& backend = model_.backend();
  const std::vector<Buffer>& weights = model_.weights();
  Stage stage{.devices = static_cast<int>(backend.devices().local.size()),
              .results = {backend.Zeros(function.results[0].type())}};
  for (const Tensor& input :
       std::span(function.parameters).first(function.parameters.size() - cache.size() - weights.size())) {
    stage.arguments.push_back(backend.Share(stage.inputs.emplace_back(input.dtype(), input.shape())));
  }
  CompileOptions options{.name = std::move(name)};
  for (const Buffer& pool : cache) {
    options.donations.push_back({static_cast<int>(stage.results.size()), static_cast<int>(stage.arguments.size())});
    stage.results.push_back(stage.arguments.emplace_back(pool));
  }
  stage.arguments.insert(stage.arguments.end(), weights.begin(), weights.end());
  stage.executable = backend.Compile(function, options);
  return stage;
}

PagedModel::Stage& PagedModel::BodyFor(int64_t tokens, bool features) {
  Stage& stage = (features ? bodies_with_features_ : bodies_)[tokens];
  if (!stage.executable) {
    stage =
        Compile(model_.Trace(layout_, tokens, std::min(tokens, most_sequences_), 1, features).body, cache_, "decode");
  }
  return stage;
}

PagedModel::Stage& PagedModel::HeadFor(int64_t rows) {
  Stage& stage = heads_[rows];
  if (!stage.executable) stage = Compile(model_.Trace(layout_, 1, 1, rows).head, {}, "logits");
  return stage;
}

// The inputs are the step's marks and then any features, and the stretch starts at their row `at`.
void PagedModel::FillMedia(const Stretch& stretch, int64_t at, std::span<const Array> inputs) {
  for (int64_t position = stretch.begin; position < std::ssize(stretch.tokens); ++position, ++at) {
    const PromptMedia::Marks marks = stretch.media->MarksAt(position);
    std::ranges::copy(marks, &inputs[0].floats()[at * mark::kCount]);
    const PromptMedia::Group* group = stretch.media->GroupAt(position);
    if (group == nullptr) continue;
    const int64_t unit = PieceShapeOf(config(), group->sense).unit();
    const int64_t slot = static_cast<int64_t>(marks[mark::kSlot]) - group->first_slot;
    const Array own = encoder_.SlotsOf(model_, *group, unit * Bucket(group->pieces.count / unit)).Rows(slot, slot + 1);
    std::memcpy(inputs[1].data() + at * own.bytes(), own.data(), own.bytes());
  }
}

Array PagedModel::RunBody(std::span<const Stretch> stretches) {
  int64_t count = 0;
  for (const Stretch& stretch : stretches) count += std::ssize(stretch.tokens) - stretch.begin;
  Stage& stage = BodyFor(Bucket(count), std::ranges::any_of(stretches, HasFeatures));
  const auto input = [&](size_t i) { return stage.inputs[i].ints(); };
  const auto [tokens, positions, previous, sequences] = std::array{input(0), input(1), input(2), input(3)};
  std::ranges::fill(positions, -1);
  for (size_t kind = 0; kind < kinds_.size(); ++kind) std::ranges::fill(input(5 + 2 * kind), -1);
  const size_t ranks = 4 + 2 * kinds_.size();
  const std::span<const Array> media = std::span(stage.inputs).subspan(ranks + 2);
  for (const Array& array : media) std::memset(array.data(), 0, array.bytes());

  int64_t at = 0;
  for (int32_t row = 0; row < std::ssize(stretches); ++row) {
    const Stretch& stretch = stretches[row];
    const int64_t length = std::ssize(stretch.tokens) - stretch.begin;
    for (size_t kind = 0; kind < kinds_.size(); ++kind) {
      const std::vector<int32_t>& pages = stretch.pages->at(kinds_[kind]);
      std::ranges::copy(pages, input(4 + 2 * kind).begin() + row * layout_.columns());
      const std::span joined = input(5 + 2 * kind).subspan(at);
      for (int64_t i = 0; i < length; ++i) joined[i] = pages[(stretch.begin + i) / layout_.page_size];
    }
    std::ranges::fill(input(ranks).subspan(at, length), stretch.first_rank);
    std::ranges::fill(input(ranks + 1).subspan(at, length), stretch.end_rank);
    if (stretch.media != nullptr) FillMedia(stretch, at, media);
    for (auto position = static_cast<int32_t>(stretch.begin); position < std::ssize(stretch.tokens); ++position, ++at) {
      tokens[at] = stretch.tokens[position];
      positions[at] = position;
      previous[at] = position > 0 ? stretch.tokens[position - 1] : -1;
      sequences[at] = row;
    }
  }
  std::ranges::fill(sequences.subspan(at), 0);
  return stage.Run();
}

void PagedModel::Run(std::span<const Stretch> stretches, const Visit& visit) {
  if (stretches.empty()) return;
  const Array hidden = RunBody(stretches);
  struct Wanted {
    int64_t stretch, position, row;
  };
  std::vector<Wanted> wanted;
  int64_t row = 0;
  for (int64_t i = 0; i < std::ssize(stretches); ++i) {
    for (int64_t position = stretches[i].begin; position < std::ssize(stretches[i].tokens); ++position, ++row) {
      if (position >= stretches[i].first_scored) wanted.push_back({i, position, row});
    }
  }

  const int64_t bytes = hidden.bytes() / hidden.shape()[1];
  const int64_t size = config().vocab_size;
  for (std::span rest(wanted); !rest.empty();) {
    const int64_t count = std::min<int64_t>(std::ssize(rest), kLogitRows);
    Stage& head = HeadFor(Bucket(count));
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(head.inputs[0].data() + i * bytes, hidden.data() + rest[i].row * bytes, bytes);
    }
    const Array logits = head.Run();
    for (int64_t i = 0; i < count; ++i)
      visit(rest[i].stretch, rest[i].position, logits.floats().subspan(i * size, size));
    rest = rest.subspan(count);
  }
}

std::vector<OpTime> PagedModel::Profile() const {
  std::vector<OpTime> times;
  for (const auto* stages : {&bodies_, &bodies_with_features_, &heads_}) {
    for (const Stage& stage : *stages | std::views::values) {
      std::ranges::copy(stage.executable->Profile(), std::back_inserter(times));
    }
  }
  return times;
}

}  // namespace weft
