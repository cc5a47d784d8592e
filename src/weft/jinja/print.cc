#include "weft/jinja/print.h"

#include <charconv>

#include "weft/base/error.h"
#include "weft/jinja/budget.h"
#include "weft/jinja/strings.h"

namespace weft::jinja {
namespace {

using enum Value::Kind;

std::string Quote(const std::string& text) {
  const char quote = text.find('\'') != std::string::npos && text.find('"') == std::string::npos ? '"' : '\'';
  std::string out(1, quote);
  for (const char32_t character : Decode(text)) {
    const auto code = static_cast<uint32_t>(character);
    if (const size_t named = std::u32string_view(U"\\\n\r\t").find(character); named != std::string::npos) {
      out += {'\\', "\\nrt"[named]};
    } else if (character == static_cast<char32_t>(quote)) {
      out += {'\\', quote};
    } else if (IsPrintable(character)) {
      out += Encode({&character, 1});
    } else {
      out += code < 0x100     ? fmt::format("\\x{:02x}", code)
             : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                              : fmt::format("\\U{:08x}", code);
    }
  }
  return out + quote;
}

}  // namespace

std::string Str(const Value& value) {
  return value.is(kString) ? value.text() : value.is(kUndefined) ? "" : Repr(value);
}

std::string Repr(const Value& value) {
  Spend(4 * Budget::kStep);
  std::vector<std::string> parts;
  switch (value.kind()) {
    case kNone:
      return "None";
    case kUndefined:
      return "Undefined";
    case kBool:
      return IsTrue(value) ? "True" : "False";
    case kInt:
      return std::to_string(value.integer());
    case kHugeInt:
      return value.digits();
    case kFloat: {
      const std::string text = fmt::format("{}", value.number());
      return text == "-nan" ? "nan" : text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    case kString:
      return value.safe() ? "Markup(" + Quote(value.text()) + ")" : Quote(value.text());
    case kList:
    case kTuple:
      for (const Value& item : value.items()) parts.push_back(Repr(item));
      return value.is(kList) ? "[" + Join(parts, ", ") + "]"
                             : "(" + Join(parts, ", ") + (parts.size() == 1 ? ",)" : ")");
    case kDict:
      for (const auto& [key, item] : value.entries()) parts.push_back(Repr(key) + ": " + Repr(item));
      return "{" + Join(parts, ", ") + "}";
    default:
      Fail("printing {} is not supported", value.type_name());
  }
}

Value Escape(const Value& value) {
  if (value.safe()) return value;
  std::string text = Str(value);
  for (const auto& [from, to] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    text = Replace(text, from, to);
  }
  return Value(std::move(text)).WithSafe(true);
}

std::string FormatPercent(const Value& format, const Value& values) {
  Require(!format.safe(), "formatting a string marked safe is not supported");
  const std::string& text = format.text();
  Iterator rest(values.is(kTuple) ? values : Value(List{values}));
  std::string out;
  for (size_t at = 0; at < text.size(); ++at) {
    const bool is_field = text[at] == '%';
    if (is_field) ++at;
    if (!is_field || text[at] == '%') {
      out += text[at];
      continue;
    }
    const char conversion = text[at];
    Require(std::string_view("srd").find(conversion) != std::string::npos,
            "only %s, %r, %d and %% are supported in a format");
    const std::optional<Value> value = rest.Next();
    Require(value.has_value(), "the format has too few arguments");
    out += conversion == 's' ? Str(*value) : Repr(conversion == 'r' ? *value : Value(value->integer()));
    RequireShortText(std::ssize(out));
  }
  Require(!rest.Next(), "the format has too many arguments");
  return out;
}

std::string FormatBraces(const Value& format, const Arguments& arguments) {
  const std::string& text = format.text();
  std::string out;
  size_t next = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if ((text[at] != '{' && text[at] != '}') || text[at] == text[at + 1]) {
      out += text[at];
      at += text[at] == '{' || text[at] == '}' ? 1 : 0;
      continue;
    }
    const size_t end = text.find_first_of("{}:!.[", at + 1);
    Require(text[at] == '{' && end != std::string::npos && text[end] == '}',
            "only {{}}, {{0}} and {{name}} are supported in a format");
    const std::string_view field(&text[at + 1], end - at - 1);
    size_t index = field.empty() ? next++ : SIZE_MAX;
    const bool numbered = std::from_chars(field.begin(), field.end(), index).ptr == field.end();
    const Value* value = !numbered                             ? Find(arguments.named, field)
                         : index < arguments.positional.size() ? &arguments.positional[index]
                                                               : nullptr;
    Require(value != nullptr, "the format has no argument for {{{}}}", field);
    out += Str(*value);
    RequireShortText(std::ssize(out));
    at = end;
  }
  return out;
}

}  // namespace weft::jinja
