#include "weft/media/marks.h"

#include <algorithm>

#include "weft/base/error.h"
#include "weft/media/family_tokens.h"

namespace weft {
namespace {

constexpr int32_t kNoToken = -1;

int32_t IdOfToken(const Tokenizer& tokenizer, std::string_view token) {
  const std::vector<int32_t> ids = tokenizer.Encode(token, Place::kMidText);
  return ids.size() == 1 ? ids[0] : kNoToken;
}

[[noreturn]] void FailToFindToken(std::string_view token) {
  Fail<UsageError>(
      "the tokenizer lacks the token {}, which this model's media need. Use the model's own tokenizer, or "
      "add the token to its added_tokens",
      token);
}

// Goes through a text's tokens in order, and writes their marks.
class MarkWriter {
 public:
  MarkWriter(const Config& config, std::span<const Medium> media, int64_t tokens)
      : c_(config), queue_(media), marks_(kF32, {tokens, mark::kCount}) {}

  void AddText() {
    for (const int axis : {mark::kTime, mark::kRow, mark::kColumn}) Marks()[axis] = shift_;
    run_ = 0;
    ++at_;
  }

  // False if the media have no slot for it.
  bool AddSlot(MediumKind kind) {
    if (IsBetweenMedia() && !Begin(queue_.Next(kind))) return false;
    const Sense sense = kind == MediumKind::kAudio ? Sense::kAudio : Sense::kVision;
    if (Left(sense) == 0 || (sense == Sense::kVision && kind != medium_->kind)) return false;
    const int64_t index = taken_[static_cast<size_t>(sense)]++;
    Marks()[mark::kSense] = static_cast<float>(static_cast<int>(sense) + 1);
    Marks()[mark::kSlot] = static_cast<float>(first_slot_[static_cast<size_t>(sense)] + index);
    if (sense == Sense::kAudio) {
      const auto time = static_cast<float>(index);
      PlaceAt(time, time, time);
    } else {
      const int64_t area = medium_->rows * medium_->columns;
      const int64_t group = index / area, row = index % area / medium_->columns, column = index % medium_->columns;
      if (SeesAhead(c_)) Marks()[mark::kAhead] = static_cast<float>(area - 1 - index % area);
      // Qwen3-VL writes a video's times as text between its groups.
      const bool timed = kind == MediumKind::kVideo && c_.vision_encoder_block == "qwen3_omni";
      PlaceAt(timed ? static_cast<float>(medium_->seconds[group] * c_.position_id_per_seconds) : 0,
              static_cast<float>(row), static_cast<float>(column));
    }
    ++run_;
    ++at_;
    return true;
  }

  bool HasUsedAll() {
    return IsBetweenMedia() && std::ranges::all_of(kMediumKinds, [&](MediumKind kind) { return !queue_.Next(kind); });
  }

  MarkedMedia Finish() const {
    MarkedMedia marked{.marks = marks_, .shift = shift_};
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (!parts_[i].empty()) marked.pieces[i] = JoinPieces(PieceShapeOf(c_, static_cast<Sense>(i)), parts_[i]);
    }
    return marked;
  }

 private:
  float* Marks() const { return &marks_.floats()[at_ * mark::kCount]; }

  int64_t Left(Sense sense) const {
    const int64_t sound = medium_->sound_tokens;
    return (sense == Sense::kAudio ? sound : medium_->tokens() - sound) - taken_[static_cast<size_t>(sense)];
  }

  bool IsBetweenMedia() const { return medium_ == nullptr || Left(Sense::kVision) + Left(Sense::kAudio) == 0; }

  bool Begin(const Medium* medium) {
    if (medium == nullptr) return false;
    medium_ = medium;
    run_ = 0;
    taken_ = {};
    first_slot_ = slots_;
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (medium->pieces[i].count == 0) continue;
      parts_[i].push_back(medium->pieces[i]);
      slots_[i] += PieceShapeOf(c_, static_cast<Sense>(i)).SlotsOf(medium->pieces[i].count);
    }
    return true;
  }

  // From the position of the first of an unbroken run of slots. Text goes on from the furthest axis of the run's last.
  void PlaceAt(float time, float row, float column) {
    if (!c_.use_mrope) return;
    if (run_ == 0) run_shift_ = shift_;
    const float back = run_shift_ - static_cast<float>(run_);
    Marks()[mark::kTime] = back + time;
    Marks()[mark::kRow] = back + row;
    Marks()[mark::kColumn] = back + column;
    shift_ = back + std::max({time, row, column});
  }

  const Config& c_;
  MediaByKind queue_;
  Array marks_;
  int64_t at_ = 0, run_ = 0;
  float shift_ = 0, run_shift_ = 0;
  const Medium* medium_ = nullptr;

  // By Sense.
  std::array<std::vector<MediaPieces>, 2> parts_;
  std::array<int64_t, 2> slots_{}, first_slot_{}, taken_{};
};

}  // namespace

struct MediaMarker::Parts {
  Config config;
  std::array<int32_t, kMediumKinds.size()> slot_ids{kNoToken, kNoToken, kNoToken};
};

MediaMarker::MediaMarker(const Config& config, const Tokenizer& tokenizer) {
  Parts parts{config};
  for (const MediumKind kind : kMediumKinds) {
    const FamilyTokens tokens = FamilyTokensOf(config, kind);
    if (tokens.slot.empty()) continue;
    parts.slot_ids[static_cast<size_t>(kind)] = IdOfToken(tokenizer, tokens.slot);
    if (kind == MediumKind::kVideo) continue;  // A tokenizer that lacks its token still serves for images.
    for (const std::string_view token : {tokens.slot, tokens.open, tokens.close}) {
      if (IdOfToken(tokenizer, token) == kNoToken) FailToFindToken(token);
    }
  }
  parts_ = std::make_shared<const Parts>(std::move(parts));
}

MarkedMedia MediaMarker::Mark(std::span<const int32_t> ids, std::span<const Medium> media) const {
  const auto& [config, slot_ids] = *parts_;
  for (const Medium& medium : media) {
    if (slot_ids[static_cast<size_t>(medium.kind)] == kNoToken)
      FailToFindToken(FamilyTokensOf(config, medium.kind).slot);
  }
  MarkWriter writer(config, media, std::ssize(ids));
  for (const int32_t id : ids) {
    const auto slot = std::ranges::find(slot_ids, id);
    if (slot == slot_ids.end()) {
      writer.AddText();
    } else if (const MediumKind kind = kMediumKinds[slot - slot_ids.begin()]; !writer.AddSlot(kind)) {
      Fail("the text has a {} that stands for no {}. Remove it", FamilyTokensOf(config, kind).slot, NameOf(kind));
    }
  }
  Require(writer.HasUsedAll(), "the text has fewer tokens for its media than they need");
  return writer.Finish();
}

}  // namespace weft
