#pragma once

#include <list>

#include "weft/inference/placed_model.h"
#include "weft/inference/prompt_media.h"

namespace weft {

// Runs a model's encoders, on one group at a time. It keeps the last few results, since a group can span steps and the
// samples of a prompt follow each other.
class EncoderRunner {
 public:
  // [slots, SlotDepth, width], with some to spare if the group was padded to `pieces`.
  Array SlotsOf(const PlacedModel& model, const PromptMedia::Group& group, int64_t pieces);

 private:
  struct Compiled {
    std::unique_ptr<Executable> executable;
    std::vector<Buffer> weights;
    Type result;
  };

  Array Encode(const PlacedModel& model, const PromptMedia::Group& group, int64_t pieces);

  std::map<std::pair<Sense, int64_t>, Compiled> compiled_;
  std::list<std::pair<PromptMedia::Digest, Array>> recent_;  // The latest first.
};

}  // namespace weft
