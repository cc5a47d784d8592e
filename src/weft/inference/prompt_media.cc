#include "weft/inference/prompt_media.h"

#include <openssl/sha.h>

#include <algorithm>
#include <bit>

#include "weft/base/error.h"

namespace weft {
namespace {

// A server's clients share the cache, so none of them may be able to make an image that passes for another.
PromptMedia::Digest DigestOf(const MediaPieces& pieces) {
  PromptMedia::Digest digest{};
  auto* next = reinterpret_cast<unsigned char*>(digest.data());
  for (const Array& array : {pieces.values, pieces.places}) {
    Require(SHA256(reinterpret_cast<const unsigned char*>(array.data()), array.bytes(), next) != nullptr,
            "OpenSSL has no SHA-256");
    next += SHA256_DIGEST_LENGTH;
  }
  return digest;
}

}  // namespace

PromptMedia::PromptMedia(const Config& config, const MarkedMedia& marked) : marks_(marked.marks), shift_(marked.shift) {
  for (const Sense sense : {Sense::kVision, Sense::kAudio}) {
    const MediaPieces& all = marked.of(sense);
    const auto group_of = [](const Array& places, int64_t i) -> int32_t& {
      return places.ints()[i * place::kCount + place::kGroup];
    };
    for (int64_t begin = 0, end = 0; begin < all.count; begin = end) {
      while (end < all.count && group_of(all.places, end) == group_of(all.places, begin)) ++end;
      const MediaPieces own{end - begin, all.values.Rows(begin, end), all.places.Rows(begin, end).As(kI32)};
      for (int64_t i = 0; i < own.count; ++i) group_of(own.places, i) = 1;
      groups_.push_back({sense, PieceShapeOf(config, sense).SlotsOf(begin), own, DigestOf(own)});
    }
  }
}

PromptMedia::Marks PromptMedia::MarksAt(int64_t position) const {
  Marks marks{};
  if (position < length()) {
    std::copy_n(&marks_.floats()[position * mark::kCount], marks.size(), marks.begin());
  } else {
    marks[mark::kTime] = marks[mark::kRow] = marks[mark::kColumn] = shift_;
  }
  return marks;
}

const PromptMedia::Group* PromptMedia::GroupAt(int64_t position) const {
  const Marks marks = MarksAt(position);
  if (marks[mark::kSense] == 0) return nullptr;
  const std::pair slot(static_cast<Sense>(static_cast<int>(marks[mark::kSense]) - 1),
                       static_cast<int64_t>(marks[mark::kSlot]));
  const auto start = [](const Group& group) { return std::pair(group.sense, group.first_slot); };
  return &*std::prev(std::ranges::upper_bound(groups_, slot, {}, start));
}

void PromptMedia::AppendKey(int64_t begin, int64_t end, std::vector<int32_t>& key) const {
  const Group* last = nullptr;
  for (int64_t position = begin; position < end; ++position) {
    const Marks marks = MarksAt(position);
    if (marks == Marks{}) continue;
    const Group* group = GroupAt(position);
    const bool starts = group != nullptr && std::exchange(last, group) != group;
    key.insert(key.end(), {static_cast<int32_t>(position - begin), starts ? 1 : 0});
    for (const float field : marks) key.push_back(std::bit_cast<int32_t>(field));
    if (starts) key.insert(key.end(), group->digest.begin(), group->digest.end());
  }
}

std::shared_ptr<const PromptMedia> MediaOfPrompt(const Config& config, const Tokenizer& tokenizer,
                                                 std::span<const int32_t> ids, std::span<const Medium> media) {
  if (media.empty()) return nullptr;
  return std::make_shared<PromptMedia>(config, MediaMarker(config, tokenizer).Mark(ids, media));
}

}  // namespace weft
