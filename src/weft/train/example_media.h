#pragma once

#include "weft/chat/answers.h"
#include "weft/chat/example.h"
#include "weft/data/attachments.h"
#include "weft/media/marks.h"
#include "weft/train/data_sources.h"

namespace weft {

// The kinds that a model with an encoder looks for, to train on them or to refuse them. Setting use_multimodal or
// use_audio to false leaves that kind out.
std::array<MediaColumns, 2> MediaColumnsOf(const Config& config, DataUse use);
bool LooksForMedia(const Config& config);

// All that an example's attachments follow from. Empty if none are looked for.
std::string MediaRecipe(const Config& config, DataUse use);

// Whether the record, a JSON object, has something in those columns. Throws a UsageError if the run would drop that.
bool HasWantedMedia(const Config& config, DataUse use, std::string_view record);

// Warns if it has images or sound in columns that are not looked for.
void WarnOfUnreadMedia(const Config& config, DataUse use, std::string_view record, std::string_view where);

// Warns if the training data has none of a kind that the run takes, or fails if its columns were named.
void CheckMediaFound(const Config& config, const ByKind& found);

// The images and sounds of one example, on their way to its attachments.
class ExampleMedia {
 public:
  // Reads and checks them, and gives the example's text a placeholder for each. Paths start from `folder`.
  ExampleMedia(const Config& config, Example& example, const Path& folder);

  // With the model's tokens for each placeholder.
  MarkedText Expand(MarkedText marked) const;

  // For the tokens of that text. Those that stand for media are no longer scored.
  Attachments Attach(const MediaMarker& marker, std::span<int32_t> marked_ids) &&;

 private:
  void Load(Sense sense, const jinja::Value& item, const Path& folder);

  const Config& config_;
  std::vector<Medium> media_;
  Attachments attachments_;
};

}  // namespace weft
