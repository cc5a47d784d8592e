#include "weft/data/formats/example.h"

#include <optional>

#include "weft/base/text.h"
#include "weft/base/wire.h"

namespace weft {
namespace {

// The fields of example.proto and feature.proto. An Example's features, their entries and a list's values are each 1.
enum : uint8_t { kOnly = 1 };
enum : uint8_t { kKey = 1, kValue = 2 };
enum : uint8_t { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

constexpr std::string_view kNoExample = "the record is not a tf.train.Example";

void ForEach(std::string_view message, uint64_t tag, const auto& visit) {
  for (Wire wire(message, kNoExample); !wire.empty();) {
    if (const Wire::Field field = wire.TakeField(); field.tag == tag) visit(field);
  }
}

std::string_view Last(std::string_view message, uint64_t tag) {
  std::string_view bytes;
  ForEach(message, tag, [&](const Wire::Field& field) { bytes = field.bytes; });
  return bytes;
}

}  // namespace

Cell ExampleParser::Parse(std::string_view record) {
  std::optional<std::string_view> feature;
  names_.clear();
  ForEach(record, kOnly, [&](const Wire::Field& features) {
    ForEach(features.bytes, kOnly, [&](const Wire::Field& entry) {
      if (names_.emplace_back(Last(entry.bytes, kKey)) == sink_.column()) feature = Last(entry.bytes, kValue);
    });
  });
  if (!feature) Fail("{}", sink_.Lacks("record", names_));
  return CellOf(*feature);
}

Cell ExampleParser::CellOf(std::string_view feature) {
  if (!Last(feature, kFloatList).empty()) Fail("{}", sink_.Holds("floats"));
  std::optional<std::string_view> text;
  ForEach(Last(feature, kBytesList), kOnly, [&](const Wire::Field& value) {
    if (text) Fail("{}", sink_.Holds("several strings"));
    text = value.bytes;
  });
  if (text) return {*text};
  ReadIds(feature);
  return {.ids = ids_};
}

// A feature of one string is that string, and any other a list. Floats are left out.
Cell ExampleParser::Whole(std::string_view record) {
  const auto write = [&](std::string_view bytes) {
    ScanUtf8(bytes).valid == bytes.size() ? json_.String(bytes) : json_.Bytes(bytes);
  };
  json_.Clear();
  json_.Add("{");
  ForEach(record, kOnly, [&](const Wire::Field& features) {
    ForEach(features.bytes, kOnly, [&](const Wire::Field& entry) {
      const std::string_view feature = Last(entry.bytes, kValue);
      std::vector<std::string_view> texts;
      ForEach(Last(feature, kBytesList), kOnly, [&](const Wire::Field& value) { texts.push_back(value.bytes); });
      ReadIds(feature);
      if (texts.empty() && ids_.empty()) return;
      json_.Key(Last(entry.bytes, kKey));
      if (texts.size() == 1) return write(texts[0]);
      json_.Add("[");
      for (const std::string_view text : texts) write(text);
      for (const int64_t id : ids_) json_.Add(std::to_string(id));
      json_.Close(']');
    });
  });
  json_.Close('}');
  return {json_.text()};
}

void ExampleParser::ReadIds(std::string_view feature) {
  ids_.clear();
  ForEach(Last(feature, kInt64List), kOnly, [&](const Wire::Field& values) {
    if (values.bytes.data() == nullptr) ids_.push_back(static_cast<int64_t>(values.number));
    for (Wire packed(values.bytes, kNoExample); !packed.empty();)
      ids_.push_back(static_cast<int64_t>(packed.TakeVarint()));
  });
}

}  // namespace weft
