#include "weft/train/media_columns.h"

#include <algorithm>

#include "weft/media/medium.h"
#include "weft/models/encoders/encode.h"
#include "weft/models/encoders/encoder.h"

namespace weft {
namespace {

struct RoomKey {
  std::string_view name;
  int64_t Config::* training;
  int64_t Config::* evaluation;
};

RoomKey RoomKeyOf(Sense sense) {
  if (sense == Sense::kAudio)
    return {"audio_chunks_per_row", &Config::audio_chunks_per_row, &Config::eval_chunks_per_row};
  return {"image_patches_per_row", &Config::image_patches_per_row, &Config::eval_patches_per_row};
}

// The pieces of one sense in a row, in the order of its tokens. It moves the tokens' slots past earlier segments'.
std::vector<MediaPieces> DecodeRow(const Config& config, Sense sense, std::span<const PlacedAttachments> segments,
                                   std::span<float> marks) {
  const MediumKind kind = sense == Sense::kVision ? MediumKind::kImage : MediumKind::kAudio;
  std::vector<MediaPieces> parts;
  int64_t count = 0;
  for (const PlacedAttachments& segment : segments) {
    const auto slots_before = static_cast<float>(PieceShapeOf(config, sense).SlotsOf(count));
    for (int64_t token = segment.place; token < segment.place + segment.inputs; ++token) {
      const std::span own = marks.subspan(token * mark::kCount, mark::kCount);
      if (own[mark::kSense] == static_cast<float>(sense) + 1) own[mark::kSlot] += slots_before;
    }
    std::string_view rest = segment.bytes;
    for (const AttachedFile& item : segment.items) {
      const std::string_view bytes = rest.substr(0, item.bytes);
      rest.remove_prefix(item.bytes);
      if (item.kind != static_cast<int32_t>(sense) || item.pieces == 0) continue;
      parts.push_back(DecodeMedium(config, kind, bytes, "a file in data_cache_dir").of(sense));
      Require(parts.back().count == item.pieces, "the kept {}s are not as they were. Empty data_cache_dir",
              NameOf(kind));
      count += item.pieces;
    }
  }
  return parts;
}

void FillMediaColumns(const Config& config, std::span<const PlacedAttachments> segments, std::span<const Array> row) {
  const std::span<float> marks = row[0].floats();
  for (const PlacedAttachments& segment : segments) {
    std::copy_n(segment.marks.begin(), segment.inputs * mark::kCount, marks.begin() + segment.place * mark::kCount);
  }
  auto column = row.begin() + 1;
  for (const Sense sense : kSenses) {
    const int64_t room = PiecesPerRow(config, sense);
    if (room == 0) continue;
    const Array& values = *column++;
    const Array& places = *column++;
    const std::vector<MediaPieces> parts = DecodeRow(config, sense, segments, marks);
    if (parts.empty()) continue;
    const MediaPieces all = JoinPieces(PieceShapeOf(config, sense), parts);
    Require(all.count <= room, "a row has {} pieces, and {} is {}", all.count, RoomKeyOf(sense).name, room);
    std::ranges::copy(all.values.floats(), values.floats().begin());
    std::ranges::copy(all.places.ints(), places.ints().begin());
  }
}

}  // namespace

bool Takes(const Config& c, Sense sense) {
  return Has(c, sense) && c.use_sft && !c.use_dpo && !c.use_distillation && !c.use_grpo;
}

int64_t PiecesPerRow(const Config& config, Sense sense) {
  if (!Takes(config, sense)) return 0;
  const int64_t unit = PieceShapeOf(config, sense).unit();
  const int64_t asked = config.*RoomKeyOf(sense).training;
  if (asked >= 0) return (asked + unit - 1) / unit * unit;
  return std::max<int64_t>(config.max_target_length / PieceShapeOf(config, sense).SlotsOf(unit), 1) * unit;
}

void MakeRoomFor(Config& config, const ByKind& pieces) {
  for (const Sense sense : kSenses) {
    if (!Takes(config, sense)) continue;
    const RoomKey key = RoomKeyOf(sense);
    const int64_t needed = pieces[static_cast<size_t>(sense)];
    // A step that was compiled beforehand has the room as it stands.
    if (!config.IsSet(key.name) && config.compiled_trainstep_file.empty()) config.*key.training = needed;
    Require<UsageError>(PiecesPerRow(config, sense) >= needed, "the data needs {}={}, and a row has room for only {}",
                        key.name, needed, PiecesPerRow(config, sense));
  }
}

Config WithRoomOfEvaluation(Config config) {
  for (const Sense sense : kSenses) {
    const RoomKey key = RoomKeyOf(sense);
    config.*key.training = config.*key.evaluation >= 0 ? config.*key.evaluation : PiecesPerRow(config, sense);
  }
  return config;
}

Types MediaColumnTypes(const Config& config) {
  Types types;
  for (const Sense sense : kSenses) {
    const int64_t room = PiecesPerRow(config, sense);
    if (room == 0) continue;
    types.push_back({kF32, {room, PieceShapeOf(config, sense).features}});
    types.push_back({kI32, {room, place::kCount}});
  }
  if (!types.empty()) types.insert(types.begin(), Type{kF32, {config.max_target_length, mark::kCount}});
  return types;
}

Media MediaOf(const Config& config, const Tensors& extras) {
  Media media;
  size_t next = 1;
  for (const Sense sense : kSenses) {
    if (PiecesPerRow(config, sense) == 0) continue;
    media.marks = extras[0];
    media.inputs[static_cast<size_t>(sense)] = {extras[next], extras[next + 1]};
    next += 2;
  }
  return media;
}

RowBatches::FillExtras MediaFiller(const Config& config) {
  if (MediaColumnTypes(config).empty()) return {};
  return [config](std::span<const PlacedAttachments> segments, std::span<const Array> row) {
    FillMediaColumns(config, segments, row);
  };
}

bool IsIdleEncoder(const Config& config, std::string_view weight) {
  if (!IsOfEncoder(weight)) return false;
  const Sense sense = weight.starts_with(ScopeOf(Sense::kAudio)) ? Sense::kAudio : Sense::kVision;
  return IsFrozenTower(config, weight) || PiecesPerRow(config, sense) == 0;
}

}  // namespace weft
