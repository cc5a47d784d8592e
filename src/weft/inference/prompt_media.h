#pragma once

#include <memory>

#include "weft/media/marks.h"

namespace weft {

// The images, video and sound of a prompt, group by group. A group's slots depend on no other, so each is encoded alone
// and known by a digest of its own.
class PromptMedia {
 public:
  using Marks = std::array<float, mark::kCount>;
  using Digest = std::array<int32_t, 16>;  // The SHA-256 of the values, and that of the places.

  struct Group {
    Sense sense;
    int64_t first_slot;
    MediaPieces pieces;  // Their group is 1.
    Digest digest;
  };

  PromptMedia(const Config& config, const MarkedMedia& marked);

  int64_t length() const { return marks_.shape()[0]; }
  const std::vector<Group>& groups() const { return groups_; }

  // These three also take a position past the prompt.
  Marks MarksAt(int64_t position) const;
  const Group* GroupAt(int64_t position) const;  // Null for text.
  int64_t AheadOf(int64_t position) const { return static_cast<int64_t>(MarksAt(position)[mark::kAhead]); }

  // Appends all that tells these positions apart from others with the same tokens.
  void AppendKey(int64_t begin, int64_t end, std::vector<int32_t>& key) const;

 private:
  Array marks_;
  float shift_;
  std::vector<Group> groups_;  // By sense, and then by slot.
};

// For the ids of a text that ExpandPlaceholders gave. Null without media.
std::shared_ptr<const PromptMedia> MediaOfPrompt(const Config& config, const Tokenizer& tokenizer,
                                                 std::span<const int32_t> ids, std::span<const Medium> media);

}  // namespace weft
