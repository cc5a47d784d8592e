#include "weft/tokenizer/sentencepiece.h"

#include <bit>
#include <cmath>
#include <ranges>

#include "weft/base/error.h"
#include "weft/base/wire.h"
#include "weft/tokenizer/characters.h"

namespace weft {
namespace {

using Kind = RankedBpe::Kind;

// The numbers of the fields and values of sentencepiece_model.proto.
enum : uint8_t { kPieces = 1, kTrainerSpec = 2, kNormalizerSpec = 3, kDenormalizerSpec = 5 };
enum : uint8_t { kText = 1, kScore = 2, kType = 3 };
enum : uint8_t { kModelType = 3, kSpaceAsSuffix = 24, kByteFallback = 35, kBosPiece = 46, kEosPiece = 47 };
enum : uint8_t { kName = 1, kCharsMap = 2, kDummyPrefix = 3, kRemoveExtraSpaces = 4, kEscapeSpaces = 5 };
enum : uint8_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kByte = 6 };
enum : uint8_t { kUnigram = 1, kBpe = 2 };

constexpr std::string_view kDamaged = "it is a SentencePiece model that is damaged or cut short";

// One level of a protocol buffer.
class Message {
 public:
  using Field = Wire::Field;

  explicit Message(std::string_view bytes) {
    for (Wire wire(bytes, kDamaged); !wire.empty();) fields_.push_back(wire.TakeField());
  }

  auto All(uint64_t tag) const {
    return fields_ | std::views::filter([tag](const Field& field) { return field.tag == tag; });
  }

  uint64_t Number(uint64_t tag, uint64_t absent = 0) const {
    for (const Field& field : All(tag)) absent = field.number;
    return absent;
  }

  std::string_view Bytes(uint64_t tag, std::string_view absent = {}) const {
    for (const Field& field : All(tag)) absent = field.bytes;
    return absent;
  }

 private:
  std::vector<Field> fields_;
};

void RefuseIf(bool found, std::string_view what) {
  Require(!found, "SentencePiece's {} is not supported. Use a BPE model without it, as Llama, Mistral and Gemma have",
          what);
}

void CheckOptions(const Message& model, const Message& trainer, const Message& normalizer) {
  const uint64_t type = trainer.Number(kModelType, kUnigram);
  RefuseIf(type != kBpe, type == kUnigram ? "model_type unigram" : "model_type word or char");
  RefuseIf(trainer.Number(kSpaceAsSuffix) != 0, "treat_whitespace_as_suffix");
  RefuseIf(!normalizer.Bytes(kCharsMap).empty(), fmt::format("normalization rule {:?}", normalizer.Bytes(kName)));
  RefuseIf(normalizer.Number(kRemoveExtraSpaces, 1) != 0, "remove_extra_whitespaces");
  RefuseIf(normalizer.Number(kEscapeSpaces, 1) == 0, "escape_whitespaces=false");
  RefuseIf(!Message(model.Bytes(kDenormalizerSpec)).Bytes(kCharsMap).empty(), "denormalization rule");
}

Kind KindOf(uint64_t type) {
  if (type == kNormal) return Kind::kMerged;
  if (type == kUserDefined) return Kind::kWhole;
  if (type == kByte) return Kind::kByte;
  RefuseIf(type != kUnknown && type != kControl, "piece type UNUSED");
  return Kind::kSpecial;
}

}  // namespace

// The first piece, and within it its text.
bool IsSentencePiece(std::string_view bytes) {
  return bytes.size() > 3 && bytes[0] == '\n' && bytes[1] != '{' && bytes[2] == '\n' && bytes[3] < bytes[1];
}

RankedBpe ParseSentencePiece(std::string_view bytes) {
  const Message model(bytes);
  Require(!model.All(kTrainerSpec).empty() && !model.All(kNormalizerSpec).empty(), kDamaged);
  const Message trainer(model.Bytes(kTrainerSpec));
  const Message normalizer(model.Bytes(kNormalizerSpec));
  CheckOptions(model, trainer, normalizer);

  RankedBpe bpe{.leading_space = normalizer.Number(kDummyPrefix, 1) != 0};
  const std::string_view bos = trainer.Bytes(kBosPiece, "<s>");
  const std::string_view eos = trainer.Bytes(kEosPiece, "</s>");
  int byte_tokens = 0;
  for (const Message::Field& field : model.All(kPieces)) {
    const Message piece(field.bytes);
    const std::string_view text = piece.Bytes(kText);
    const uint64_t type = piece.Number(kType, kNormal);
    const auto score = std::bit_cast<float>(static_cast<uint32_t>(piece.Number(kScore)));
    Require(!std::isnan(score) && (type == kByte) == FallbackByte(text).has_value(), kDamaged);
    // A tokenizer.json would look for such a symbol with the prefix before it, or with ▁ for its space.
    RefuseIf(type == kUserDefined && bpe.leading_space, "add_dummy_prefix together with user_defined_symbols");
    RefuseIf(type == kUserDefined && text.find(' ') != text.npos, "user-defined symbol with a plain space");
    const auto id = static_cast<int32_t>(bpe.tokens.size());
    if (type == kUnknown) bpe.unk = id;
    if (type == kControl && text == bos) bpe.bos = id;
    if (type == kControl && text == eos) bpe.eos = id;
    byte_tokens += type == kByte ? 1 : 0;
    bpe.tokens.push_back({std::string(text), -score, KindOf(type)});
  }
  Require(bpe.unk && byte_tokens == (trainer.Number(kByteFallback) != 0 ? 256 : 0), kDamaged);
  return bpe;
}

}  // namespace weft
