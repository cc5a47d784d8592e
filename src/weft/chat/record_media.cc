#include "weft/chat/record_media.h"

#include "weft/base/base64.h"
#include "weft/base/error.h"
#include "weft/chat/messages.h"
#include "weft/config/words.h"
#include "weft/jinja/json.h"
#include "weft/jinja/strings.h"

namespace weft {
namespace {

using jinja::Entries;
using jinja::List;
using jinja::Value;

// TRL's and OpenAI's. A part's content is in the field of that name.
constexpr std::array<std::string_view, 2> kPartTypes{"image|image_url", "audio|audio_url|input_audio"};

bool IsAbsent(const Value& item) {
  return item.is(Value::kString) ? jinja::Strip(item.text()).empty()
                                 : item.is(Value::kNone, Value::kDict) && !IsTrue(item);
}

Value FirstField(const Value& object, std::string_view names) {
  for (const std::string_view name : Words(names)) {
    if (Value field = FieldOf(object, name); !IsAbsent(field)) return field;
  }
  return {};
}

Value AsTextPart(const Value& part, const std::array<MediaColumns, 2>& kinds, MediaLists& found) {
  const Value type = FieldOf(part, "type");
  for (size_t kind = 0; kind < kinds.size() && type.is(Value::kString); ++kind) {
    if (kinds[kind].names.empty() || !Contains(kPartTypes[kind], Lower(type.text()))) continue;
    found[kind].push_back(FirstField(part, Lower(type.text()) + "|url|path"));
    return Value(Entries{{"type", "text"}, {"text", kinds[kind].placeholder}});
  }
  return part;
}

MediumSource FromEncoded(std::optional<std::string> bytes, std::string_view form) {
  if (!bytes) Fail("it is not {}", form);
  return {.bytes = std::move(*bytes)};
}

}  // namespace

List MediaInCell(const Value& cell, std::string_view name) {
  // A CSV file can hold a list only as text.
  const bool spelled = cell.is(Value::kString) && (cell.text() == "[]" || cell.text().starts_with("[\""));
  const Value given = spelled ? jinja::FromJson(cell.text(), name) : cell;
  List items = given.is(Value::kList) ? given.items() : List{given};
  std::erase_if(items, IsAbsent);
  return items;
}

Value WithPlaceholders(const Value& messages, const std::array<MediaColumns, 2>& kinds, MediaLists& found) {
  if (messages.is(Value::kList)) {
    List all;
    for (const Value& message : messages.items()) all.push_back(WithPlaceholders(message, kinds, found));
    return Value(all);
  }
  const Value content = FieldOf(messages, "content");
  if (!content.is(Value::kList)) return messages;
  List parts;
  for (const Value& part : content.items()) parts.push_back(AsTextPart(part, kinds, found));
  Entries fields = messages.entries();
  Assign(fields, "content", Value(parts));
  return Value(fields);
}

MediumSource SourceOf(const Value& item) {
  if (item.is(Value::kDict)) {
    if (const Value encoded = FirstField(item, "base64|data"); encoded.is(Value::kString)) {
      return FromEncoded(FromBase64(encoded.text()), "base64");
    }
    const Value bytes = FirstField(item, "bytes");
    // JSON has them as base64, and a table as text if they happen to be UTF-8.
    if (bytes.is(Value::kString)) return {.bytes = FromBase64(bytes.text()).value_or(bytes.text())};
    const Value inner = FirstField(item, "bytes|path|url");
    Require(!inner.is(Value::kNone), "it has neither bytes nor a path");
    return SourceOf(inner);
  }
  Require(item.is(Value::kString), "it must be a path, a data URL or a file's bytes, and is {}", item.type_name());
  if (item.text().find('\0') != std::string::npos) return {.bytes = item.text()};
  const std::string_view text = jinja::Strip(item.text());
  if (text.starts_with("data:"))
    return FromEncoded(FromDataUrl(text), "a data URL such as data:image/png;base64,iVBOR");
  Require(text.find("://") == text.npos,
          "it is the URL {:.100?}, and Weft fetches none. Download it, and give its path", text);
  return {.path = std::string(text)};
}

}  // namespace weft
