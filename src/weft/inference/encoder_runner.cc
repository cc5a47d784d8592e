#include "weft/inference/encoder_runner.h"

#include <algorithm>

namespace weft {

Array EncoderRunner::SlotsOf(const PlacedModel& model, const PromptMedia::Group& group, int64_t pieces) {
  constexpr size_t kKept = 4;
  const auto found = std::ranges::find(recent_, group.digest, [](const auto& entry) { return entry.first; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.emplace_front(group.digest, Encode(model, group, pieces));
    if (recent_.size() > kKept) recent_.pop_back();
  }
  return recent_.front().second;
}

Array EncoderRunner::Encode(const PlacedModel& model, const PromptMedia::Group& group, int64_t pieces) {
  Backend& backend = model.backend();
  Compiled& compiled = compiled_[{group.sense, pieces}];
  if (!compiled.executable) {
    const auto [function, weights] = model.TraceEncoding(group.sense, pieces);
    compiled = {backend.Compile(function, {.name = "encode"}), weights, function.results[0].type()};
  }
  const MediaPieces padded = JoinPieces(PieceShapeOf(model.config(), group.sense), {&group.pieces, 1}, pieces);
  std::vector<Buffer> arguments;
  for (const Array& input : {padded.values, padded.places}) {
    arguments.push_back(backend.Share(input.Reshaped({1, pieces, input.shape()[1]})));
  }
  arguments.insert(arguments.end(), compiled.weights.begin(), compiled.weights.end());
  const Buffer slots = backend.Zeros(compiled.result);
  compiled.executable->Run(arguments, {&slots, 1});
  return slots->Read().Reshaped({compiled.result.shape.begin() + 1, compiled.result.shape.end()});
}

}  // namespace weft
