#include "weft/config/interpolate.h"

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr size_t kMostExpandedBytes = 1 << 20;

size_t BackslashesAtEnd(std::string_view text) { return text.size() - (text.find_last_not_of('\\') + 1); }

// Only a value that is nothing but a reference may stand for a list, which keeps the result small.
std::string Expand(std::string_view text, const std::function<Yaml(const std::string&)>& lookup, size_t& room) {
  std::string result;
  for (size_t open; (open = text.find("${")) != text.npos;) {
    const size_t backslashes = BackslashesAtEnd(text.substr(0, open));
    result += text.substr(0, open - (backslashes + 1) / 2);
    text.remove_prefix(open + 2);
    if (backslashes % 2 == 1) {
      result += "${";
      continue;
    }
    const size_t close = text.find('}');
    Require(close != text.npos, "${{ is never closed; write \\${{ for these two characters");
    const std::string key(text.substr(0, close));
    const Yaml part = lookup(key);
    Require(part.kind == Yaml::Kind::kScalar, "${{{}}} is {}, which cannot be a part of a value", key, part.Show());
    Require(part.text.size() <= room, "${{{}}} makes the value too long", key);
    room -= part.text.size();
    result += part.text;
    text.remove_prefix(close + 1);
  }
  return result.append(text);
}

void ExpandAll(Yaml& value, const std::function<Yaml(const std::string&)>& lookup, size_t& room) {
  value.text = Expand(value.text, lookup, room);
  for (Yaml& item : value.items) ExpandAll(item, lookup, room);
}

}  // namespace

void Interpolate(Yaml& value, const std::function<Yaml(const std::string&)>& lookup) {
  const std::string& text = value.text;
  if (text.starts_with("${") && text.find('}') == text.size() - 1) {
    value = lookup(text.substr(2, text.size() - 3));
    return;
  }
  size_t room = kMostExpandedBytes;
  ExpandAll(value, lookup, room);
}

std::string EscapeReferences(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i).starts_with("${")) result.append(BackslashesAtEnd(text.substr(0, i)) + 1, '\\');
    result += text[i];
  }
  return result;
}

}  // namespace weft
